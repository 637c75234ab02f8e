#include "model/text/reply/reply_parser.hpp"

#include <optional>
#include <utility>

#include "model/text/reply/call_splitter.hpp"
#include "model/text/reply/reasoning_splitter.hpp"

namespace baton::model {

class ReplyParser::Implementation {
 public:
  explicit Implementation(const Expectation& expectation) : reasoning_(expectation.reasoning) {
    if (dialect_of_calls(expectation) != ToolDialect::none) calls_.emplace(expectation);
  }

  ReplyDelta push(std::string_view text) { return split_answer(reasoning_.push(text), /*is_last=*/false); }
  ReplyDelta finish() { return split_answer(reasoning_.finish(), /*is_last=*/true); }
  bool is_reasoning() const { return reasoning_.is_reasoning(); }

 private:
  ReplyDelta split_answer(ReasoningSplitter::Parts parts, bool is_last) {
    if (!calls_) return {std::move(parts.reasoning), std::move(parts.answer), {}};
    calls_->push(parts.answer);
    if (is_last) calls_->finish();
    ReplyDelta delta = calls_->take_delta();
    delta.reasoning = std::move(parts.reasoning);
    return delta;
  }

  ReasoningSplitter reasoning_;
  std::optional<CallSplitter> calls_;
};

ReplyParser::ReplyParser(const Expectation& expectation)
    : implementation_(std::make_unique<Implementation>(expectation)) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

ReplyDelta ReplyParser::push(std::string_view text) {
  return implementation_->push(text);
}

ReplyDelta ReplyParser::finish() {
  return implementation_->finish();
}

bool ReplyParser::is_reasoning() const {
  return implementation_->is_reasoning();
}

}  // namespace baton::model
