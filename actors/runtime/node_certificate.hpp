// What a node shows its peers, and whom it trusts, by one version of its .pem file.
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
  // `text` is the content of `file`. Throws std::runtime_error if the certificate is of no use, or has
  // expired.
  NodeCertificate(const std::string& text, const std::filesystem::path& file);

  // For one connection of mutual TLS 1.3. The caller owns it, and it may outlive this object.
  SSL* new_session() const { return SSL_new(tls_.get()); }

  WallTime expiry() const { return expiry_; }

  // Whether a peer that showed these certificates would be let in now.
  bool trusts(const std::string& shown);

 private:
  // The end of the time for which they are trusted, which is in the past if they are not.
  WallTime trusted_until(const std::string& shown) const;

  std::shared_ptr<SSL_CTX> tls_;
  WallTime expiry_;
  std::map<std::string, WallTime> verified_;
};

// After a handshake: the peer's certificate and those that it sent along, as bytes.
std::string certificates_shown_in(const SSL* session);

}  // namespace baton::actors
