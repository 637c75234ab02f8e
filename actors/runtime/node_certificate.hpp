// A node's TLS identity, loaded from one version of its .pem file: the certificate that it shows its peers,
// and the authorities that it trusts.
#pragma once

#include <openssl/ssl.h>

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "actors/runtime/certificate_file.hpp"

namespace baton::actors {

class NodeCertificate {
 public:
  // `text` is the content of `file`. Throws std::runtime_error if the certificate is unusable or has expired.
  NodeCertificate(const std::string& text, const std::filesystem::path& file);

  // A session for one connection of mutual TLS 1.3. The caller owns the session, which may outlive this
  // object.
  SSL* new_session() const { return SSL_new(tls_.get()); }

  WallTime expiry() const { return expiry_; }

  // Whether a peer that showed these certificates would be let in now.
  bool trusts(const std::string& shown);

 private:
  // Until when these certificates are trusted. The time is in the past if they are not trusted at all.
  WallTime trusted_until(const std::string& shown) const;

  std::shared_ptr<SSL_CTX> tls_;
  WallTime expiry_;
  std::map<std::string, WallTime> verified_;
};

// After a handshake: the peer's certificate and the chain that the peer sent with it, as DER bytes.
std::string certificates_shown_in(const SSL* session);

}  // namespace baton::actors
