// The cluster's HTTP socket. The node holds it, so connections wait in its backlog while the front restarts.
#pragma once

#include <string>

#include "config/config.hpp"

namespace baton::cli {

// Stays open until the process ends. Both calls throw an error that names the address.
class HttpSocket {
 public:
  // Binds, so that a port in use shows before any download. Connections are still refused.
  explicit HttpSocket(const config::Config& config);
  void listen() const;

  int descriptor() const { return descriptor_; }
  std::string url() const;

 private:
  [[noreturn]] void fail(const char* key, const std::string& why) const;
  [[noreturn]] void fail_with_errno() const;

  const config::Config& config_;
  int descriptor_ = -1;
};

}  // namespace baton::cli
