// The HTTP server: OpenAI's, Anthropic's and SGLang's APIs in front of a Cluster.
#pragma once

#include <chrono>
#include <memory>

#include "actors/front/gateway/http/cluster.hpp"
#include "actors/front/gateway/http/settings.hpp"
#include "actors/front/gateway/otel/request_spans.hpp"

namespace baton::http {

// Serves on its own threads until it is destroyed, which cancels the requests that are still open.
class Server {
 public:
  // Takes ownership of a listening IPv4 or IPv6 socket. The cluster must outlive the server, and may hold the
  // server's listeners after the server is gone. Throws if the model's tokenizer or template cannot be
  // loaded. Without an exporter, requests have no spans.
  Server(int listening_socket, ServedModel model, Cluster& cluster, Settings settings, Reports reports,
         std::shared_ptr<otel::Exporter> exporter = nullptr);
  ~Server();

  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  // Returns once the responses in progress have been written out, or at the limit.
  void finish(std::chrono::milliseconds limit);

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace baton::http
