// A node's listening TCP sockets. The node holds the front's socket too, so connections wait in its backlog
// while the front restarts.
#pragma once

#include <string>

#include "config/config.hpp"

namespace baton::cli {

// Stays open until the process ends. Each call throws an error that names the address.
class Listener {
 public:
  // Each function binds its port, so that a port in use is reported before any download. Connections are
  // refused until listen().
  static Listener for_clients(const config::Config& config);
  static Listener for_admin(const config::Config& config);
  static Listener for_nodes(const config::Config& config);

  void listen() const;

  int descriptor() const { return descriptor_; }
  // As a numeric address.
  std::string host() const;
  std::string url() const;

 private:
  struct Keys {
    std::string prefix;  // The prefix of the two config keys that give the address.
    std::string table;
  };

  Listener(const config::Config& config, Keys keys, std::string host, int port, int family);
  std::pair<std::string, std::string> host_and_port() const;
  [[noreturn]] void fail(const char* key, const std::string& why) const;
  [[noreturn]] void fail_with_errno() const;

  const config::Config& config_;
  Keys keys_;
  std::string host_;
  int port_;
  int descriptor_ = -1;
  const char* scheme_ = "http";
};

}  // namespace baton::cli
