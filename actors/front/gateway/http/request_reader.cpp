#include "actors/front/gateway/http/request_reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

namespace baton::http {
namespace {

namespace beast = boost::beast;

// What Beast takes for a header field, besides its text.
constexpr std::size_t bytes_of_a_field = 80;

ApiError header_too_large(const Limits& limits) {
  return {431, "header_too_large",
          fmt::format("The request's header is over {} bytes.", limits.header_bytes)};
}

ApiError refusal_for(const beast::error_code& error, const Limits& limits) {
  if (error == beast::http::error::header_limit) return header_too_large(limits);
  if (error == beast::http::error::body_limit) {
    return {413, "body_too_large", fmt::format("The request's body is over {} bytes.", limits.body_bytes)};
  }
  return {400, "invalid_http", fmt::format("The request is not valid HTTP/1.1: {}.", error.message())};
}

std::string joined(const beast::http::fields& fields, std::string_view name) {
  std::string values;
  for (auto [field, end] = fields.equal_range(name); field != end; ++field)
    values.append(values.empty() ? "" : ",").append(field->value());
  return values;
}

}  // namespace

struct RequestReader::Message {
  Message(const Limits& limits, const std::shared_ptr<MemoryBudget>& budget) : lease(budget) {
    parser.header_limit(limits.header_bytes);
    parser.body_limit(limits.body_bytes);
  }

  beast::http::request_parser<beast::http::string_body> parser;
  MemoryLease lease;
  Caller caller;
  std::chrono::steady_clock::time_point began_at = std::chrono::steady_clock::now();
  std::size_t header_lines = 0;
  std::size_t header_bytes = 0;  // Beast's own limit starts again with each piece of a header.
};

RequestReader::RequestReader(const Limits& limits, std::shared_ptr<MemoryBudget> budget)
    : limits_(limits), budget_(std::move(budget)) {}

RequestReader::~RequestReader() = default;

RequestReader::Progress RequestReader::read() {
  if (!message_) {
    input_.erase(0, input_.find_first_not_of("\r\n"));  // Some clients end a body with a line break.
    if (input_.empty()) return Progress::nothing;
    message_ = std::make_unique<Message>(limits_, budget_);
  }
  input_.erase(0, parse(input_));
  input_.shrink_to_fit();
  check_limits();
  if (message_->parser.is_done()) return Progress::complete;
  return message_->parser.is_header_done() ? Progress::in_body : Progress::in_header;
}

// Returns how many bytes the parser took.
std::size_t RequestReader::parse(std::string_view bytes) {
  auto& parser = message_->parser;
  std::size_t taken = 0;
  while (taken < bytes.size() && !parser.is_done()) {
    const bool in_header = !parser.is_header_done();
    // Beast throws on a trailer of 64 KiB, so it never sees that much at once.
    const std::string_view next = bytes.substr(taken, limits_.header_bytes);
    beast::error_code error;
    const std::size_t count = parser.put(boost::asio::const_buffer(next.data(), next.size()), error);
    taken += count;
    if (in_header) {
      message_->header_bytes += count;
      message_->header_lines += std::ranges::count(next.substr(0, count), '\n');
    }
    if (error == beast::http::error::need_more) {
      if (count == 0) break;
    } else if (error) {
      throw refusal_for(error, limits_);
    }
  }
  return taken;
}

void RequestReader::check_limits() {
  // The bytes that the parser leaves unread in an unfinished request are one incomplete line: of the header,
  // a chunk's size or a trailer.
  const bool endless_line = !message_->parser.is_done() && input_.size() > limits_.header_bytes;
  if (endless_line || message_->header_bytes > limits_.header_bytes) throw header_too_large(limits_);
  const std::size_t body_bytes = message_->parser.get().body().size();
  const std::size_t bytes = message_->header_bytes + bytes_of_a_field * message_->header_lines + body_bytes;
  const Use use = use_for_body(std::max(body_bytes, head_content_length()));
  if (!message_->lease.try_resize(bytes, use)) throw out_of_memory(bytes, use, message_->lease.budget());
}

std::size_t RequestReader::head_content_length() const {
  return message_->parser.is_header_done() ? message_->parser.content_length().value_or(0) : 0;
}

Framing RequestReader::framing() const {
  const auto& request = message_->parser.get();
  const bool http_1_0 = request.version() == 10;
  return {
      .http_1_0 = http_1_0,
      .keep_alive = request.keep_alive(),
      .head_only = request.method() == beast::http::verb::head,
      .expects_continue = !http_1_0 && beast::iequals(request[beast::http::field::expect], "100-continue"),
  };
}

void RequestReader::set_caller(Caller caller) {
  if (caller.budget) message_->lease.move_to(caller.budget);
  message_->caller = std::move(caller);
}

RequestHead RequestReader::head() const {
  if (!message_) return {};
  const auto& request = message_->parser.get();
  return {.method = std::string(request.method_string()),
          .target = std::string(request.target()),
          .client_id = printable(request["X-Request-ID"]),
          .authorization = std::string(request[beast::http::field::authorization]),
          .content_length = head_content_length(),
          .last_event_id = std::string(request["Last-Event-ID"]),
          .api_key = std::string(request["x-api-key"]),
          .is_from_anthropic_client = request.count("anthropic-version") > 0,
          .traceparent = joined(request, "traceparent"),
          .tracestate = joined(request, "tracestate"),
          .began_at = message_->began_at};
}

BrowserHead RequestReader::browser_head() const {
  if (!message_) return {};
  using Field = beast::http::field;
  const auto& request = message_->parser.get();
  const auto starts_with = [&](Field field, std::string_view start) {
    return beast::iequals(request[field].substr(0, start.size()), start);
  };
  // Authorization of another scheme does not count, since a browser adds a saved password by itself.
  const bool has_key = starts_with(Field::authorization, "Bearer ") || request.count("x-api-key") > 0;
  return {.origin = request[Field::origin],
          .fetch_site = request["Sec-Fetch-Site"],
          .host = request[Field::host],
          .forwarded_host = request["X-Forwarded-Host"],
          .needs_preflight = has_key || starts_with(Field::content_type, "application/json"),
          .is_preflight = request.method() == beast::http::verb::options && message_->parser.is_done() &&
                          request.count(Field::origin) > 0 &&
                          request.count(Field::access_control_request_method) > 0,
          .requested_headers = request[Field::access_control_request_headers],
          .requests_private_network = request["Access-Control-Request-Private-Network"] == "true"};
}

Request RequestReader::take() {
  Request request{head(), std::move(message_->parser.get().body()), std::move(message_->lease),
                  std::move(message_->caller)};
  message_.reset();
  return request;
}

void RequestReader::discard() {
  message_.reset();
  input_.clear();
  input_.shrink_to_fit();
}

std::string_view reason_phrase(int status) {
  return beast::http::obsolete_reason(beast::http::int_to_status(status));
}

}  // namespace baton::http
