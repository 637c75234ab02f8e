// Parses one connection's bytes into HTTP requests, and enforces the size limits. It is the only code that
// uses Boost.Beast.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "actors/front/gateway/http/cors.hpp"
#include "actors/front/gateway/http/exchange.hpp"
#include "actors/front/gateway/http/settings.hpp"

namespace baton::http {

// What a request's header asks of the response.
struct Framing {
  bool http_1_0 = false;
  bool keep_alive = false;
  bool head_only = false;
  bool expects_continue = false;
};

class RequestReader {
 public:
  enum class Progress : std::uint8_t { nothing, in_header, in_body, complete };

  RequestReader(const Limits& limits, std::shared_ptr<MemoryBudget> budget);
  ~RequestReader();

  void append(std::string_view bytes) { input_ += bytes; }
  std::size_t unread_bytes() const { return input_.size(); }
  // The memory of those bytes. What has been parsed is in the request's own lease.
  std::size_t buffer_bytes() const { return input_.capacity(); }

  // Reads on, to the end of one request at most. Throws ApiError, after which nothing more can be read.
  Progress read();
  // Valid once read() has returned in_body or complete.
  Framing framing() const;
  void set_caller(Caller caller);
  // As much of the head as has been read.
  RequestHead head() const;
  // The same. It points into the request, so it is valid until the next change to this reader.
  BrowserHead browser_head() const;
  // Valid once read() has returned complete.
  Request take();
  void discard();

 private:
  struct Message;

  std::size_t parse(std::string_view bytes);
  void check_limits();
  std::size_t head_content_length() const;

  const Limits& limits_;
  std::shared_ptr<MemoryBudget> budget_;
  std::string input_;
  std::unique_ptr<Message> message_;  // Null between requests.
};

// Such as "Not Found".
std::string_view reason_phrase(int status);

}  // namespace baton::http
