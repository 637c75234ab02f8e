// Why a client's grammar is refused. Each message is ready for the client.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace baton::model {

class GrammarError : public std::runtime_error {
 public:
  explicit GrammarError(const std::string& cause, std::string field = {})
      : std::runtime_error(cause), field_(std::move(field)) {}

  // If a strict schema is valid but cannot be enforced: the request's field that holds it. Otherwise empty.
  const std::string& field() const { return field_; }

 private:
  std::string field_;
};

// The input may be valid, but it uses a feature that we lack, or is past a limit.
class Unenforceable : public GrammarError {
 public:
  using GrammarError::GrammarError;
};

}  // namespace baton::model
