#include "model/text/reply/reply_parser.hpp"

#include <optional>
#include <utility>

#include "model/text/reply/call_splitter.hpp"
#include "model/text/reply/drafted_calls.hpp"
#include "model/text/reply/reasoning_splitter.hpp"

namespace baton::model {

class ReplyParser::Implementation {
 public:
  explicit Implementation(const Expectation& expectation) : reasoning_(expectation) {
    if (dialect_of_calls(expectation) == ToolDialect::none) return;
    calls_.emplace(expectation, CallSplitter::Source::answer);
    if (expectation.reasoning != Reasoning::over) drafts_.emplace(expectation);
  }

  ReplyDelta push(std::string_view text) {
    ReasoningSplitter::Parts parts = reasoning_.push(text);
    if (drafts_) {
      parts.reasoning =
          is_reasoning() ? drafts_->push(parts.reasoning) : drafts_->release() + parts.reasoning;
    }
    return split_answer(std::move(parts), /*is_last=*/false);
  }

  ReplyDelta finish(bool is_cut) {
    ReasoningSplitter::Parts parts = reasoning_.finish();
    if (drafts_ && is_reasoning()) {
      parts.reasoning = drafts_->push(parts.reasoning);
      std::string& part = !is_cut && drafts_->finish() ? parts.answer : parts.reasoning;
      part += drafts_->release();
    }
    return split_answer(std::move(parts), /*is_last=*/true);
  }

  bool is_reasoning() const { return reasoning_.is_reasoning(); }
  bool has_calls() const { return calls_ && calls_->writer().has_calls(); }
  bool has_broken_call() const { return calls_ && calls_->writer().has_broken_call(); }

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
  std::optional<DraftedCalls> drafts_;
  std::optional<CallSplitter> calls_;
};

ReplyParser::ReplyParser(const Expectation& expectation)
    : implementation_(std::make_unique<Implementation>(expectation)) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

ReplyDelta ReplyParser::push(std::string_view text) {
  return implementation_->push(text);
}

ReplyDelta ReplyParser::finish(bool is_cut) {
  return implementation_->finish(is_cut);
}

bool ReplyParser::is_reasoning() const {
  return implementation_->is_reasoning();
}

bool ReplyParser::has_calls() const {
  return implementation_->has_calls();
}

bool ReplyParser::has_broken_call() const {
  return implementation_->has_broken_call();
}

}  // namespace baton::model
