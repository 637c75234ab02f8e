// The HTTP server: OpenAI's API in front of a Cluster.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "actors/gateway/http/cluster.hpp"

namespace baton::http {

struct ServedModel {
  std::string name;
  std::filesystem::path folder;  // Holds the tokenizer, the chat template and the generation defaults.
  int vocab_size = 0;
  int max_prompt_tokens = 0;
  int max_total_tokens = 0;  // Prompt plus output: the context length, or less if the KV pool is smaller.
  int context_length = 0;
};

// What clients may take of the server. Anything past a limit is refused with an error that names it.
struct Limits {
  std::size_t header_bytes = 32 << 10;
  std::size_t body_bytes = 32 << 20;            // Four times a prompt of a million token ids.
  std::size_t buffered_body_bytes = 512 << 20;  // Over all the requests that are not tokenized yet.
  std::size_t connections = 8192;               // Fewer if the process may not open that many files.
  std::size_t backlog = 1024;                   // Requests that wait for a worker to tokenize them.
  std::chrono::milliseconds backlog_time = std::chrono::seconds(10);
  // Longer than clients keep an idle connection, so that they are the ones to close it.
  std::chrono::milliseconds idle_time = std::chrono::seconds(120);
  std::chrono::milliseconds header_time = std::chrono::seconds(10);  // From a request's first byte.
  std::chrono::milliseconds body_time = std::chrono::seconds(60);
  std::chrono::milliseconds stall_time = std::chrono::seconds(60);  // For a client that reads nothing.
};

struct Page {
  int status = 200;
  std::string_view content_type;
  std::string body;
};

// Calls its argument once with the page, from any thread. It must not block.
using PageSource = std::function<void(std::function<void(Page)>)>;

// Serves on its own threads until it is destroyed, which cancels the requests that are still open.
class Server {
 public:
  // Takes ownership of an IPv4 or IPv6 socket that already listens. The cluster must outlive the server,
  // though it may keep its listeners for longer. Throws if the model's text files cannot be loaded.
  Server(int listening_socket, ServedModel model, Cluster& cluster, const Limits& limits = {},
         PageSource metrics = {});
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
