// The cluster's HTTP sockets. The node holds them, so connections wait in its backlog while the front
// restarts.
#pragma once

#include <string>

#include "config/config.hpp"

namespace baton::cli {

// Stays open until the process ends. Both calls throw an error that names the address.
class HttpSocket {
 public:
  // Binds, so that a port in use shows before any download. Connections are still refused.
  // `prefix` is that of the two keys under [server] that give the address.
  HttpSocket(const config::Config& config, std::string prefix, std::string host, int port);
  void listen() const;

  int descriptor() const { return descriptor_; }
  std::string url() const;

 private:
  [[noreturn]] void fail(const char* key, const std::string& why) const;
  [[noreturn]] void fail_with_errno() const;

  const config::Config& config_;
  std::string prefix_;
  std::string host_;
  int port_;
  int descriptor_ = -1;
};

}  // namespace baton::cli
