#include "actors/front/gateway/http/tls_session.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>

namespace baton::http {
namespace {

constexpr std::size_t established_bytes = 20 << 10;  // Measured with OpenSSL 3.0, and rounded up.
// OpenSSL has this buffer only while a record has arrived in part.
constexpr std::size_t record_buffer_bytes = 17 << 10;

}  // namespace

// OpenSSL's own memory BIO would copy every byte once more, and would keep the size of its largest input.
struct TlsSession::Callbacks {
  static TlsSession& session_of(BIO* bio) { return *static_cast<TlsSession*>(BIO_get_data(bio)); }

  static int read(BIO* bio, char* bytes, std::size_t most, std::size_t* count) {
    std::string_view& input = session_of(bio).input_;
    *count = input.copy(bytes, most);
    input.remove_prefix(*count);
    BIO_clear_retry_flags(bio);
    if (*count == 0) BIO_set_retry_read(bio);
    return *count > 0 ? 1 : 0;
  }

  static int write(BIO* bio, const char* bytes, std::size_t size, std::size_t* count) {
    session_of(bio).output_->append(bytes, size);
    *count = size;
    return 1;
  }

  static long control(BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1 : 0; }

  static BIO_METHOD* make_method() {
    BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "baton");
    BIO_meth_set_read_ex(method, read);
    BIO_meth_set_write_ex(method, write);
    BIO_meth_set_ctrl(method, control);
    return method;
  }
};

TlsSession::TlsSession(const TlsContext& context) : ssl_(SSL_new(context.handle()), SSL_free) {
  static const BIO_METHOD* const method = Callbacks::make_method();
  BIO* bio = BIO_new(method);
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl_.get(), bio, bio);
  SSL_set_accept_state(ssl_.get());
}

TlsSession::Decrypted TlsSession::decrypt(std::string_view bytes) {
  Decrypted result;
  input_ = bytes;
  output_ = &result.reply;
  received_bytes_ += bytes.size();
  result.text.reserve(bytes.size());
  ERR_clear_error();  // SSL_get_error() would take an earlier error of this thread for this session's.
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  std::size_t count = 0;
  while (SSL_read_ex(ssl_.get(), record.data(), record.size(), &count) == 1)
    result.text.append(record.data(), count);
  const int error = SSL_get_error(ssl_.get(), 0);
  if (error == SSL_ERROR_ZERO_RETURN) SSL_shutdown(ssl_.get());
  result.is_over = error != SSL_ERROR_WANT_READ;
  is_established_ = is_established_ || SSL_is_init_finished(ssl_.get()) == 1;
  return result;
}

// OpenSSL keeps a handshake's messages whole, and again in its transcript.
std::size_t TlsSession::held_bytes() const {
  if (!is_established_) return handshake_bytes + 2 * received_bytes_;
  const bool is_within_record =
      SSL_has_pending(ssl_.get()) == 1 || std::string_view(SSL_rstate_string(ssl_.get())) == "RB";
  return established_bytes + (is_within_record ? record_buffer_bytes : 0);
}

bool TlsSession::encrypt(std::string_view text, std::string& records) {
  output_ = &records;
  std::size_t count = 0;
  return SSL_write_ex(ssl_.get(), text.data(), text.size(), &count) == 1;
}

void TlsSession::close(std::string& records) {
  output_ = &records;
  SSL_shutdown(ssl_.get());
}

}  // namespace baton::http
