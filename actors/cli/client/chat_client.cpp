#include "actors/cli/client/chat_client.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <thread>

#include "actors/cli/client/event_parser.hpp"
#include "actors/cli/client/trust.hpp"

namespace baton::chat {
namespace {

using nlohmann::json;

constexpr std::size_t max_error_bytes = 4096;
constexpr long connect_seconds = 10;
constexpr std::chrono::seconds longest_resume(20);
constexpr std::chrono::milliseconds resume_interval(250);

std::string request_body(const std::vector<Message>& messages, json body) {
  body.update({{"stream", true}, {"resumable", true}});
  for (const Message& message : messages) {
    body["messages"].push_back({{"role", message.role}, {"content", message.content}});
  }
  return body.dump(-1, ' ', false, json::error_handler_t::replace);
}

// Empty unless there is a string at this JSON pointer.
std::string text_at(const json& document, const char* path) {
  const json::json_pointer pointer(path);
  if (!document.contains(pointer) || !document[pointer].is_string()) return {};
  return document[pointer].get<std::string>();
}

std::string error_message(const json& document) {
  std::string message = text_at(document, "/error/message");
  const auto is_control = [](unsigned char byte) { return byte < ' '; };
  std::replace_if(message.begin(), message.end(), is_control, ' ');
  return message.empty() ? "no reason given" : message;
}

// A failure after which the same request may yet succeed: a gateway that is gone, is shutting down or is
// busy.
class PassingError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// One request and its response.
class Transfer {
 public:
  Transfer(const std::string& endpoint, const AnswerHandlers& handlers, const std::string& last_id)
      : endpoint_(endpoint), handlers_(handlers) {
    if (!curl_ || !headers_) throw std::runtime_error("cannot start libcurl");
    set(CURLOPT_URL, endpoint.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_NOPROXY, hosts_without_proxy().c_str());
    set_authorities(curl_.get());
    set(CURLOPT_CONNECTTIMEOUT, connect_seconds);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    if (!last_id.empty()) curl_slist_append(headers_.get(), ("Last-Event-ID: " + last_id).c_str());
    set(CURLOPT_HTTPHEADER, headers_.get());
    if (const char* key = std::getenv("OPENAI_API_KEY")) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, key);
    }
    set(CURLOPT_WRITEFUNCTION, &Transfer::on_bytes);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_XFERINFOFUNCTION, &Transfer::on_progress);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
  }

  void run(const std::string& body) {
    set(CURLOPT_POSTFIELDS, body.c_str());
    const CURLcode result = curl_easy_perform(curl_.get());
    if (failure_) std::rethrow_exception(failure_);
    if (result == CURLE_ABORTED_BY_CALLBACK) return;
    if (status() == 0) {
      throw PassingError(
          fmt::format("no answer from {}: {}", endpoint_, describe_failure(curl_.get(), result)));
    }
    if (status() == 429 || status() == 502 || status() == 503) throw PassingError(refusal().what());
    if (status() != 200) throw refusal();
    if (!finished_) throw PassingError("the answer broke off: the stream ended before it was complete");
  }

  const std::string& last_id() const { return parser_.last_id(); }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  long status() const {
    long status = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

  std::runtime_error refusal() const {
    curl_off_t seconds = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &seconds);
    const std::string advice = seconds > 0 ? fmt::format(" (try again in {} s)", seconds) : "";
    const std::string reason = error_message(json::parse(error_body_, nullptr, /*allow_exceptions=*/false));
    return std::runtime_error(fmt::format("the server answered {}: {}{}", status(), reason, advice));
  }

  static int on_progress(void* transfer, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return static_cast<Transfer*>(transfer)->handlers_.interrupted() ? 1 : 0;
  }

  // No exception may pass through libcurl.
  static std::size_t on_bytes(char* bytes, std::size_t, std::size_t count, void* transfer) {
    auto& self = *static_cast<Transfer*>(transfer);
    try {
      self.receive({bytes, count});
      return count;
    } catch (const std::exception&) {
      self.failure_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  void receive(std::string_view bytes) {
    if (status() != 200) {
      error_body_ += bytes;
      if (error_body_.size() > max_error_bytes) throw refusal();
      return;
    }
    for (const std::string& data : parser_.push(bytes)) {
      if (data != "[DONE]") on_chunk(json::parse(data, nullptr, /*allow_exceptions=*/false));
    }
  }

  void on_chunk(const json& chunk) {
    if (!chunk.is_object()) throw std::runtime_error("the server sent an event that is not a JSON object");
    if (chunk.contains("error")) {
      const std::string line = "the answer broke off: " + error_message(chunk);
      if (text_at(chunk, "/error/code") == "unavailable") throw PassingError(line);
      throw std::runtime_error(line);
    }
    handlers_.on_text(text_at(chunk, "/choices/0/delta/content"));
    if (!text_at(chunk, "/choices/0/finish_reason").empty()) finished_ = true;
  }

  const std::string& endpoint_;
  const AnswerHandlers& handlers_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{
      curl_slist_append(nullptr, "Content-Type: application/json"), &curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), &curl_easy_cleanup};
  EventParser parser_;
  std::string error_body_;
  std::exception_ptr failure_;
  bool finished_ = false;
};

}  // namespace

std::string hosts_without_proxy() {
  const char* listed = std::getenv("no_proxy");
  if (listed == nullptr) listed = std::getenv("NO_PROXY");
  const std::string hosts = listed == nullptr ? "" : listed;
  return hosts == "*" ? hosts : "localhost,127.0.0.1,::1," + hosts;
}

std::string api_url(std::string_view url, std::string_view route) {
  while (url.ends_with('/')) url.remove_suffix(1);
  return fmt::format("{}{}/{}", url, url.ends_with("/v1") ? "" : "/v1", route);
}

void stream_answer(const std::string& endpoint, const std::vector<Message>& messages, const json& fields,
                   const AnswerHandlers& handlers) {
  const std::string body = request_body(messages, fields);
  std::string last_id;
  std::chrono::steady_clock::time_point give_up_at;
  while (!handlers.interrupted()) {
    Transfer transfer(endpoint, handlers, last_id);
    try {
      return transfer.run(body);
    } catch (const PassingError& error) {
      if (!transfer.last_id().empty()) {
        last_id = transfer.last_id();
        give_up_at = std::chrono::steady_clock::now() + longest_resume;
      }
      if (last_id.empty()) throw;
      if (std::chrono::steady_clock::now() >= give_up_at)
        throw std::runtime_error(
            fmt::format("the answer broke off, and could not be resumed: {}", error.what()));
    }
    std::this_thread::sleep_for(resume_interval);
  }
}

}  // namespace baton::chat
