#include "actors/front/gateway/http/api_error.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "actors/front/gateway/http/json_text.hpp"

namespace baton::http {
namespace {

ApiError error_of(const Ending& ending) {
  switch (ending.outcome) {
    case Outcome::dead_end:
      return {400, "invalid_grammar", ending.reason};
    case Outcome::overloaded:
      return {429, ending.is_tenants_limit ? "rate_limit_exceeded" : "overloaded", ending.reason};
    case Outcome::unavailable:
      return {503, "unavailable", ending.reason};
    case Outcome::timed_out:
      return {504, "timed_out", ending.reason};
    case Outcome::slow_reader:
      return {408, "slow_reader", ending.reason};
    case Outcome::diverged:
      return {409, "stream_diverged", ending.reason};
    case Outcome::too_large:
      return {400, "response_too_large", ending.reason};
    default:
      return {500, "failed", ending.reason};
  }
}

std::string_view type_of(int status) {
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

std::string_view anthropic_type_of(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 503:
      return "overloaded_error";
    case 504:
      return "timeout_error";
    default:
      return status >= 500 ? "api_error" : "invalid_request_error";
  }
}

// OpenAI's. Its limit on requests is for a minute, and ours is for those that run at once.
std::string headers_for(const RateLimits& limits) {
  std::string headers;
  if (limits.requests > 0) {
    headers += fmt::format(
        "x-ratelimit-limit-requests: {}\r\nx-ratelimit-remaining-requests: {}\r\nx-ratelimit-reset-requests: "
        "{}s\r\n",
        limits.requests, limits.remaining_requests, limits.remaining_requests > 0 ? 0 : 1);
  }
  if (limits.tokens > 0) {
    headers += fmt::format(
        "x-ratelimit-limit-tokens: {}\r\nx-ratelimit-remaining-tokens: {}\r\nx-ratelimit-reset-tokens: "
        "{}s\r\n",
        limits.tokens, limits.remaining_tokens,
        std::chrono::ceil<std::chrono::seconds>(limits.tokens_reset_in).count());
  }
  return headers;
}

}  // namespace

ApiError::ApiError(int status, std::string code, std::string message, std::string param)
    : status_(status), code_(std::move(code)), message_(std::move(message)), param_(std::move(param)) {}

ApiError::ApiError(const Ending& ending) : ApiError(error_of(ending)) {
  shortage_ = ending.shortage;
  rate_limits_ = ending.rate_limits;
  if (ending.outcome == Outcome::overloaded || ending.outcome == Outcome::unavailable) {
    retry_after_ = std::max(ending.retry_after, std::chrono::seconds(1));
  }
}

ApiError ApiError::about(const std::string& param) const {
  ApiError renamed = *this;
  renamed.param_ = param;
  if (const std::size_t at = message_.find("'" + param_ + "'"); at != std::string::npos)
    renamed.message_.replace(at + 1, param_.size(), param);
  return renamed;
}

std::string ApiError::object(ErrorShape shape) const {
  if (shape == ErrorShape::openai) {
    return fmt::format(R"({{"message":{},"type":"{}","param":{},"code":"{}"}})", json_string(what()),
                       type_of(status_), param_.empty() ? "null" : json_string(param_), code_);
  }
  // Anthropic's clients look for these words to know that they must shorten their history.
  const std::string lead = code_ == "context_length_exceeded" ? "prompt is too long: " : "";
  return fmt::format(R"({{"type":"{}","message":{},"details":{{"error_code":"{}"}}}})",
                     anthropic_type_of(status_), json_string(lead + what()), code_);
}

std::string ApiError::json(ErrorShape shape) const {
  return fmt::format(R"({{{}"error":{}}})", shape == ErrorShape::anthropic ? R"("type":"error",)" : "",
                     object(shape));
}

Page ApiError::page(ErrorShape shape) const {
  Page page{status_, "application/json", json(shape)};
  if (retry_after_.count() > 0)
    page.further_headers = fmt::format("Retry-After: {}\r\n", retry_after_.count());
  page.further_headers += headers_for(rate_limits_);
  if (status_ == 401) page.further_headers = "WWW-Authenticate: Bearer\r\n";
  return page;
}

ApiError invalid_field(const std::string& field, std::string_view complaint) {
  return {400, "invalid_value", fmt::format("'{}' {}.", field, complaint), field};
}

ApiError unsupported_field(const std::string& field, std::string_view advice) {
  return {400, "unsupported_parameter", fmt::format("'{}' is not supported: {}.", field, advice), field};
}

ApiError only_supports(const std::string& field, std::string_view supported, std::string_view given) {
  return unsupported_field(field, fmt::format("only {}, and this is '{}'", supported, excerpt(given)));
}

ApiError model_not_found(std::string_view asked, std::string_view served) {
  return {404, "model_not_found",
          fmt::format("The model '{}' does not exist. This server has '{}'.", excerpt(asked), served),
          "model"};
}

ApiError overloaded(std::string reason) {
  return ApiError(
      Ending{.outcome = Outcome::overloaded, .reason = std::move(reason), .shortage = Shortage::gateway});
}

ApiError out_of_memory(std::size_t bytes, Use use, const MemoryBudget& budget) {
  if (bytes > budget.limit_for(use)) {
    return {
        413, "body_too_large",
        fmt::format("The request needs {} MiB of memory, and max_request_memory leaves one request {} MiB.",
                    (bytes >> 20) + 1, budget.limit_for(use) >> 20)};
  }
  return ApiError(Ending{
      .outcome = Outcome::overloaded,
      .reason =
          fmt::format("other requests hold {} of the {} MiB of max_request_memory{}", budget.used() >> 20,
                      budget.limit() >> 20, budget.has(bytes, use) ? ", and this tenant has its share" : ""),
      .shortage = Shortage::memory});
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t limit = 240;
  std::string start(text.substr(0, limit));
  std::replace(start.begin(), start.end(), '\0', ' ');  // A message is a C string.
  return text.size() > limit ? start + "..." : start;
}

std::string printable(std::string_view id) {
  constexpr std::size_t longest = 128;
  std::string text(id.substr(0, longest));
  std::ranges::replace_if(
      text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return text;
}

}  // namespace baton::http
