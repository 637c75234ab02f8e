#include "actors/runtime/node_certificate.hpp"

#include <fmt/core.h>
#include <openssl/err.h>

#include <algorithm>

namespace baton::actors {
namespace {

std::string der_of(const X509* certificate) {
  std::string bytes(i2d_X509(certificate, nullptr), '\0');
  auto* next = reinterpret_cast<unsigned char*>(bytes.data());
  i2d_X509(certificate, &next);
  return bytes;
}

}  // namespace

NodeCertificate::NodeCertificate(const std::string& text, const std::filesystem::path& file)
    : tls_(SSL_CTX_new(TLS_method()), SSL_CTX_free) {
  const CertificateFile content = CertificateFile::parse(text, file);
  SSL_CTX* tls = tls_.get();
  SSL_CTX_set_min_proto_version(tls, TLS1_3_VERSION);
  SSL_CTX_set_verify(tls, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_num_tickets(tls, 0);
  // Never send the authority's certificate: see kv_password_in().
  SSL_CTX_set_mode(tls, SSL_MODE_NO_AUTO_CHAIN);
  bool is_usable = SSL_CTX_use_certificate(tls, content.certificate.get()) == 1 &&
                   SSL_CTX_use_PrivateKey(tls, content.key.get()) == 1;
  for (const Certificate& other : content.others) {
    const bool is_authority = X509_self_signed(other.get(), 0) == 1;
    is_usable = is_usable && (is_authority ? X509_STORE_add_cert(SSL_CTX_get_cert_store(tls), other.get())
                                           : SSL_CTX_add1_chain_cert(tls, other.get())) == 1;
  }

  expiry_ = expiry_of(content.certificate.get());
  if (expiry_ <= wall_time()) {
    throw std::runtime_error(
        fmt::format("the certificate in {} expired on {}; replace it with `baton certs --renew`",
                    file.string(), date_of(expiry_)));
  }
  if (!trusts(der_of(content.certificate.get())) || !is_usable)
    throw std::runtime_error(file.string() + " lacks a valid certificate of the authority that signed it");
}

bool NodeCertificate::trusts(const std::string& shown) {
  const auto [known, is_new] = verified_.try_emplace(shown);
  if (is_new) known->second = trusted_until(shown);
  return wall_time() < known->second;
}

WallTime NodeCertificate::trusted_until(const std::string& shown) const {
  const std::shared_ptr<STACK_OF(X509)> chain(sk_X509_new_null(),
                                              [](STACK_OF(X509) * all) { sk_X509_pop_free(all, X509_free); });
  const auto* next = reinterpret_cast<const unsigned char*>(shown.data());
  const unsigned char* const end = next + shown.size();
  while (X509* certificate = d2i_X509(nullptr, &next, end - next)) sk_X509_push(chain.get(), certificate);

  const std::shared_ptr<X509_STORE_CTX> check(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  X509_STORE_CTX_init(check.get(), SSL_CTX_get_cert_store(tls_.get()), sk_X509_value(chain.get(), 0),
                      chain.get());
  const bool is_trusted = X509_verify_cert(check.get()) == 1;
  ERR_clear_error();
  if (!is_trusted) return {};
  WallTime until = WallTime::max();
  const STACK_OF(X509)* path = X509_STORE_CTX_get0_chain(check.get());
  for (int index = 0; index < sk_X509_num(path); ++index)
    until = std::min(until, expiry_of(sk_X509_value(path, index)));
  return until;
}

// On the client's side, OpenSSL's chain includes the peer's own certificate again, which does no harm.
std::string certificates_shown_in(const SSL* session) {
  std::string shown = der_of(SSL_get0_peer_certificate(session));
  const STACK_OF(X509)* others = SSL_get_peer_cert_chain(session);
  for (int index = 0; index < sk_X509_num(others); ++index) shown += der_of(sk_X509_value(others, index));
  return shown;
}

}  // namespace baton::actors
