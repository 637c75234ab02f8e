#include "actors/front/gateway/http/tls_context.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <vector>

namespace baton::http {
namespace {

using X509Pointer = std::shared_ptr<X509>;

std::shared_ptr<BIO> pem_reader(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

// Without this, OpenSSL would ask for the password on the terminal.
int note_encryption(char*, int, int, void* is_encrypted) {
  *static_cast<bool*>(is_encrypted) = true;
  return -1;
}

[[noreturn]] void refuse_certificates(const std::string& problem) {
  throw TlsPairError(false, problem);
}

[[noreturn]] void refuse_key(const std::string& problem) {
  throw TlsPairError(true, problem);
}

// A damaged certificate is an error even at the end of the chain, since the file may be half written.
std::vector<X509Pointer> read_chain(const std::string& text) {
  std::vector<X509Pointer> chain;
  const auto reader = pem_reader(text);
  bool is_encrypted = false;
  while (X509* certificate = PEM_read_bio_X509(reader.get(), nullptr, note_encryption, &is_encrypted))
    chain.emplace_back(certificate, X509_free);
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
    refuse_certificates("holds a certificate that is damaged or cut short");
  if (chain.empty())
    refuse_certificates("holds no certificate in PEM, which starts with -----BEGIN CERTIFICATE-----");
  return chain;
}

std::shared_ptr<EVP_PKEY> read_key(const std::string& text) {
  bool is_encrypted = false;
  EVP_PKEY* key = PEM_read_bio_PrivateKey(pem_reader(text).get(), nullptr, note_encryption, &is_encrypted);
  if (key != nullptr) return {key, EVP_PKEY_free};
  refuse_key(is_encrypted ? "is encrypted, and baton takes no password; decrypt it with `openssl pkey`"
                          : "holds no whole private key in PEM");
}

int choose_protocol(SSL*, const unsigned char** chosen, unsigned char* chosen_size,
                    const unsigned char* offered, unsigned int offered_size, void*) {
  constexpr std::string_view spoken = "\x08http/1.1\x08http/1.0";  // Each after its length.
  const int outcome = SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size,
                                            reinterpret_cast<const unsigned char*>(spoken.data()),
                                            spoken.size(), offered, offered_size);
  return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

// Sessions are not resumed: a cache of them would be memory outside the budget, and tickets would need keys
// that rotate.
void set_rules(SSL_CTX* context) {
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_security_level(context, 2);                           // RSA keys of 2,048 bits or more.
  SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20");  // For TLS 1.2. All of 1.3's are such.
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_alpn_select_cb(context, choose_protocol, nullptr);
}

std::chrono::sys_seconds seconds_of(const ASN1_TIME* time) {
  std::tm parts{};
  ASN1_TIME_to_tm(time, &parts);
  return std::chrono::sys_seconds(std::chrono::seconds(timegm(&parts)));
}

}  // namespace

TlsPair TlsPair::split(std::string_view joined) {
  const std::size_t gap = joined.find('\0');
  return {std::string(joined.substr(0, gap)), std::string(joined.substr(gap + 1))};
}

TlsContext::TlsContext(const TlsPair& pair) : context_(SSL_CTX_new(TLS_server_method()), SSL_CTX_free) {
  set_rules(handle());
  const std::vector<X509Pointer> chain = read_chain(pair.certificates);
  const std::shared_ptr<EVP_PKEY> key = read_key(pair.key);
  if (X509_check_private_key(chain.front().get(), key.get()) != 1)
    refuse_key("is not the key of the first certificate in server.tls_certificate");
  ERR_clear_error();
  bool is_usable = SSL_CTX_use_certificate(handle(), chain.front().get()) == 1 &&
                   SSL_CTX_use_PrivateKey(handle(), key.get()) == 1;
  for (std::size_t index = 1; index < chain.size(); ++index)
    is_usable = is_usable && SSL_CTX_add1_chain_cert(handle(), chain[index].get()) == 1;
  if (is_usable) return;
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  refuse_certificates(std::string("is not fit for TLS: ") +
                      (reason != nullptr ? reason : "OpenSSL refuses it"));
}

std::chrono::sys_seconds TlsContext::valid_from() const {
  return seconds_of(X509_get0_notBefore(SSL_CTX_get0_certificate(handle())));
}

std::chrono::sys_seconds TlsContext::valid_until() const {
  return seconds_of(X509_get0_notAfter(SSL_CTX_get0_certificate(handle())));
}

}  // namespace baton::http
