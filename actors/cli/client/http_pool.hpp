// Runs many HTTP requests at once on one thread. The cost of a wait grows with the number of active requests,
// and not with the number of open ones.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

struct curl_slist;  // NOLINT(readability-identifier-naming): libcurl names it.

namespace baton::bench {

struct HttpEnding {
  int status = 0;  // 0: there was no status line.
  std::optional<double> retry_after;
  std::string error;  // Why the transfer did not reach its end. Empty if it did.
};

struct HttpRequest {
  std::string url;
  std::string body;  // Empty: a GET.
  double timeout_seconds = 0;
  // Runs inside libcurl, so it must neither throw nor call the pool. False ends the transfer.
  std::function<bool(int status, std::string_view bytes)> on_bytes;
  std::function<void(const HttpEnding&)> on_end;
};

class HttpPool {
 public:
  // An empty key is not sent.
  explicit HttpPool(const std::string& api_key);
  HttpPool(const HttpPool&) = delete;
  HttpPool& operator=(const HttpPool&) = delete;
  ~HttpPool();

  // `id` must differ from that of every open request.
  void start(std::size_t id, HttpRequest request);

  // Closes the connection. `on_end` is not called.
  void hang_up(std::size_t id);

  // Waits until something happens, a signal comes or the time passes, and calls the handlers.
  void wait(double seconds);

 private:
  using Clock = std::chrono::steady_clock;
  struct Transfer;

  static int watch_socket(void* easy, int socket, int wanted, void* pool, void* socket_data);
  static int set_timer(void* multi, long milliseconds, void* pool);
  void act(int socket);
  void end_finished();

  int epoll_;
  void* multi_;
  curl_slist* headers_ = nullptr;
  std::optional<Clock::time_point> timer_;  // When libcurl wants to be called.
  std::unordered_map<std::size_t, std::unique_ptr<Transfer>> transfers_;
};

}  // namespace baton::bench
