#include "actors/cli/client/http_pool.hpp"

#include <curl/curl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <stdexcept>

#include "actors/cli/client/chat_client.hpp"
#include "actors/cli/client/number.hpp"
#include "actors/cli/client/trust.hpp"

namespace baton::bench {

struct HttpPool::Transfer {
  std::size_t id;
  HttpRequest request;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy{curl_easy_init(), &curl_easy_cleanup};

  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(easy.get(), option, value);
  }

  void configure(curl_slist* headers) {
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_NOPROXY, chat::hosts_without_proxy().c_str());
    chat::set_authorities(easy.get());
    set(CURLOPT_HTTPHEADER, headers);
    set(CURLOPT_TIMEOUT_MS, std::lround(request.timeout_seconds * 1000));
    set(CURLOPT_NOSIGNAL, 1L);
    // A connection for each try, as separate users have. On a reused one, libcurl would resend a request
    // that the server dropped, and so hide the failure.
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_FRESH_CONNECT, 1L);
    set(CURLOPT_FORBID_REUSE, 1L);
    set(CURLOPT_PRIVATE, this);
    set(CURLOPT_WRITEFUNCTION, &Transfer::on_bytes);
    set(CURLOPT_WRITEDATA, this);
    if (!request.body.empty()) set(CURLOPT_POSTFIELDS, request.body.c_str());
  }

  int status() const {
    long status = 0;
    curl_easy_getinfo(easy.get(), CURLINFO_RESPONSE_CODE, &status);
    return static_cast<int>(status);
  }

  // The header holds seconds or a date. CURLINFO_RETRY_AFTER would turn a fraction, or nonsense, into 0.
  std::optional<double> retry_after() const {
    curl_header* header = nullptr;
    if (curl_easy_header(easy.get(), "Retry-After", 0, CURLH_HEADER, -1, &header) != CURLHE_OK) return {};
    if (const auto seconds = read_number(header->value, 0.0, most_seconds)) return seconds;
    const std::time_t date = curl_getdate(header->value, nullptr);
    if (date < 0) return {};
    return std::clamp(std::difftime(date, std::time(nullptr)), 0.0, most_seconds);
  }

  static std::size_t on_bytes(char* bytes, std::size_t, std::size_t count, void* transfer) {
    const auto& self = *static_cast<Transfer*>(transfer);
    return self.request.on_bytes(self.status(), {bytes, count}) ? count : CURL_WRITEFUNC_ERROR;
  }
};

HttpPool::HttpPool(const std::string& api_key)
    : epoll_(epoll_create1(EPOLL_CLOEXEC)), multi_(curl_multi_init()) {
  if (epoll_ < 0 || multi_ == nullptr) throw std::runtime_error("cannot start libcurl");
  curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, &HttpPool::watch_socket);
  curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, &HttpPool::set_timer);
  curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
  headers_ = curl_slist_append(headers_, "Content-Type: application/json");
  headers_ = curl_slist_append(headers_, "Expect:");  // Or a long prompt would wait for a 100 Continue.
  if (!api_key.empty()) headers_ = curl_slist_append(headers_, ("Authorization: Bearer " + api_key).c_str());
}

HttpPool::~HttpPool() {
  while (!transfers_.empty()) hang_up(transfers_.begin()->first);
  curl_multi_cleanup(multi_);
  curl_slist_free_all(headers_);
  close(epoll_);
}

void HttpPool::start(std::size_t id, HttpRequest request) {
  auto transfer = std::make_unique<Transfer>(Transfer{id, std::move(request)});
  transfer->configure(headers_);
  const CURLMcode code = curl_multi_add_handle(multi_, transfer->easy.get());
  if (code != CURLM_OK) throw std::runtime_error(curl_multi_strerror(code));
  transfers_.emplace(id, std::move(transfer));
}

void HttpPool::hang_up(std::size_t id) {
  curl_multi_remove_handle(multi_, transfers_.at(id)->easy.get());
  transfers_.erase(id);
}

void HttpPool::wait(double seconds) {
  if (timer_) seconds = std::min(seconds, std::chrono::duration<double>(*timer_ - Clock::now()).count());
  const int milliseconds = static_cast<int>(std::ceil(std::max(seconds, 0.0) * 1000));
  std::array<epoll_event, 256> events;
  const int count = epoll_wait(epoll_, events.data(), events.size(), milliseconds);
  for (int index = 0; index < count; ++index) act(events[index].data.fd);
  if (timer_ && *timer_ <= Clock::now()) {
    // libcurl rounds its timers down and does not repeat one, so keep asking until it sets another.
    timer_ = Clock::now() + std::chrono::milliseconds(1);
    act(CURL_SOCKET_TIMEOUT);
  }
  end_finished();
}

int HttpPool::watch_socket(void*, int socket, int wanted, void* pool, void*) {
  const int epoll = static_cast<HttpPool*>(pool)->epoll_;
  epoll_event event{.events = 0, .data = {.fd = socket}};
  if ((wanted & CURL_POLL_IN) != 0) event.events |= EPOLLIN;
  if ((wanted & CURL_POLL_OUT) != 0) event.events |= EPOLLOUT;
  if (wanted == CURL_POLL_REMOVE) {
    epoll_ctl(epoll, EPOLL_CTL_DEL, socket, nullptr);
  } else if (epoll_ctl(epoll, EPOLL_CTL_MOD, socket, &event) != 0) {
    epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event);
  }
  return 0;
}

int HttpPool::set_timer(void*, long milliseconds, void* pool) {
  auto& timer = static_cast<HttpPool*>(pool)->timer_;
  timer.reset();
  if (milliseconds >= 0) timer = Clock::now() + std::chrono::milliseconds(milliseconds);
  return 0;
}

void HttpPool::act(int socket) {
  int running = 0;
  curl_multi_socket_action(multi_, socket, 0, &running);
}

void HttpPool::end_finished() {
  int left = 0;
  while (const CURLMsg* message = curl_multi_info_read(multi_, &left)) {
    Transfer* transfer = nullptr;
    curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
    const CURLcode code = message->data.result;
    const HttpEnding ending{
        .status = transfer->status(),
        .retry_after = transfer->retry_after(),
        .error = code == CURLE_OK ? "" : chat::describe_failure(message->easy_handle, code)};
    const auto on_end = std::move(transfer->request.on_end);
    hang_up(transfer->id);
    on_end(ending);
  }
}

}  // namespace baton::bench
