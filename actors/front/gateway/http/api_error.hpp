// ApiError is a refusal or a failure as the client sees it: an HTTP status, and an error object in the shape
// of OpenAI's or Anthropic's.
#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

#include "actors/front/gateway/http/cluster.hpp"
#include "actors/front/gateway/http/memory_budget.hpp"
#include "actors/front/gateway/http/page.hpp"

namespace baton::http {

enum class ErrorShape : std::uint8_t { openai, anthropic };

// Copies go to other threads, so each copy owns its message. Copies of a std::runtime_error would share one
// message, with a reference count that TSan cannot see.
class ApiError : public std::exception {
 public:
  // `code` is one word for programs to match, and `param` is the field at fault, if there is one.
  ApiError(int status, std::string code, std::string message, std::string param = {});
  explicit ApiError(const Ending& ending);

  const char* what() const noexcept override { return message_.c_str(); }
  int status() const { return status_; }
  const std::string& code() const { return code_; }
  const std::string& param() const { return param_; }
  Shortage shortage() const { return shortage_; }

  // The same error, for a client that knows the field at fault by another name.
  ApiError about(const std::string& param) const;

  // The error object, and the document that holds it. Each is on one line.
  std::string object(ErrorShape shape) const;
  std::string json(ErrorShape shape = ErrorShape::openai) const;
  Page page(ErrorShape shape = ErrorShape::openai) const;

 private:
  int status_;
  std::string code_;
  std::string message_;
  std::string param_;
  std::chrono::seconds retry_after_ = {};  // Zero unless it is worth trying again.
  Shortage shortage_ = Shortage::cluster;
  RateLimits rate_limits_;
};

// A 400 that reads "'<field>' <complaint>."
ApiError invalid_field(const std::string& field, std::string_view complaint);
// A 400 for a field that would change the output and that baton does not support.
ApiError unsupported_field(const std::string& field, std::string_view advice);
// The same for a value, as in only_supports("tools[0].type", "function is", "web_search").
ApiError only_supports(const std::string& field, std::string_view supported, std::string_view given);
ApiError model_not_found(std::string_view asked, std::string_view served);
// A 429 for a lack of the gateway's own workers or connections.
ApiError overloaded(std::string reason);
// For a request that needs these bytes and cannot have them: a 429, or a 413 if even an idle server lacks
// them.
ApiError out_of_memory(std::size_t bytes, Use use, const MemoryBudget& budget);

// As much of a client's text as an error message should repeat.
std::string excerpt(std::string_view text);
// A client's id in the form used in headers, the log and traces: cut to 128 bytes, with "?" for every byte
// that is not printable ASCII.
std::string printable(std::string_view id);

}  // namespace baton::http
