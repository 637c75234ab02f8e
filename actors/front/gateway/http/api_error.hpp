// A refusal or a failure, as the client is told of it.
#pragma once

#include <chrono>
#include <exception>
#include <string>
#include <string_view>

#include "actors/front/gateway/http/cluster.hpp"
#include "actors/front/gateway/http/page.hpp"

namespace baton::http {

// Copies go to other threads, so each has its own message. Those of a std::runtime_error share theirs, under
// a count that TSan cannot see.
class ApiError : public std::exception {
 public:
  // `code` is one word for programs to match, and `param` is the field at fault, if there is one.
  ApiError(int status, std::string code, std::string message, std::string param = {});
  explicit ApiError(const Ending& ending);

  const char* what() const noexcept override { return message_.c_str(); }
  int status() const { return status_; }
  const std::string& code() const { return code_; }
  const std::string& param() const { return param_; }

  // OpenAI's error object, on one line.
  std::string json() const;
  Page page() const;

 private:
  int status_;
  std::string code_;
  std::string message_;
  std::string param_;
  std::chrono::seconds retry_after_ = {};  // Zero unless it is worth trying again.
};

// A 400 that reads "'<field>' <complaint>."
ApiError invalid_field(const std::string& field, std::string_view complaint);
// A 400 for something that would change the output and that we lack.
ApiError unsupported_field(const std::string& field, std::string_view advice);
ApiError model_not_found(std::string_view asked, std::string_view served);
ApiError overloaded(std::string reason);

// As much of a client's text as an error message should repeat.
std::string excerpt(std::string_view text);
// A client's id as headers, the log and traces have it: cut to 128 bytes, with ? for all but printable ASCII.
std::string printable(std::string_view id);

}  // namespace baton::http
