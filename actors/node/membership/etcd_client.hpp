// Calls etcd's gRPC API through libcurl. Each call blocks, for under a second unless it has to log in.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "actors/protocol/inbox.hpp"
#include "config/config.hpp"

namespace baton::actors {

class EtcdError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class EtcdClient {
 public:
  // Throws config::ConfigError if one of the files that the config names cannot be read.
  explicit EtcdClient(const config::Config& config);

  // `method` is such as "KV/Range". Throws EtcdError, and the next call then goes to the next member.
  template <class Response>
  Response call(const std::string& method, const Message& request) {
    Response response;
    call(method, request, response);
    return response;
  }

 private:
  void call(const std::string& method, const Message& request, Message& response);
  void log_in();
  void exchange(const std::string& method, const Message& request, Message& response, long milliseconds);
  std::string header(const char* name) const;

  config::Cluster settings_;
  std::unique_ptr<void, void (*)(void*)> curl_;
  std::size_t member_ = 0;
  std::string token_;
  bool has_failed_ = false;  // The last call did, so its connection is not used again.
};

}  // namespace baton::actors
