// Reads a reply in stages: the reasoning comes off its front, and the rest is split into content and calls.
#include <optional>
#include <utility>

#include "model/text/reply/call_splitter.hpp"
#include "model/text/reply/drafted_calls.hpp"
#include "model/text/reply/gemma_content.hpp"
#include "model/text/reply/reasoning_splitter.hpp"
#include "model/text/reply/reply_reader.hpp"

namespace baton::model {
namespace {

class MarkedReplyReader final : public ReplyReader {
 public:
  explicit MarkedReplyReader(const Expectation& expectation) : reasoning_(expectation) {
    if (GemmaContent::is_needed(expectation)) gemma_content_.emplace(expectation);
    if (dialect_of_calls(expectation) == ToolDialect::none) return;
    calls_.emplace(expectation, CallSplitter::Source::answer);
    if (expectation.reasoning != Reasoning::over) drafts_.emplace(expectation);
  }

  ReplyDelta push(std::string_view text) override {
    ReasoningSplitter::Parts parts = reasoning_.push(text);
    if (drafts_) {
      parts.reasoning =
          reasoning_.is_reasoning() ? drafts_->push(parts.reasoning) : drafts_->release() + parts.reasoning;
    }
    return split_answer(std::move(parts), /*is_last=*/false);
  }

  ReplyDelta finish(bool is_cut) override {
    ReasoningSplitter::Parts parts = reasoning_.finish();
    if (drafts_ && reasoning_.is_reasoning()) {
      parts.reasoning = drafts_->push(parts.reasoning);
      std::string& part = !is_cut && drafts_->finish() ? parts.answer : parts.reasoning;
      part += drafts_->release();
    }
    return split_answer(std::move(parts), /*is_last=*/true);
  }

  bool is_reasoning() const override {
    return reasoning_.is_reasoning() || (gemma_content_ && gemma_content_->is_reasoning());
  }
  bool has_calls() const override { return calls_ && calls_->writer().has_calls(); }
  bool has_broken_call() const override { return calls_ && calls_->writer().has_broken_call(); }

 private:
  ReplyDelta split_answer(ReasoningSplitter::Parts parts, bool is_last) {
    ReplyDelta delta;
    if (calls_) {
      calls_->push(parts.answer);
      if (is_last) calls_->finish();
      delta = calls_->take_delta();
    } else {
      delta.content = std::move(parts.answer);
    }
    delta.reasoning = std::move(parts.reasoning);
    if (gemma_content_) gemma_content_->clean(delta, is_last);
    return delta;
  }

  ReasoningSplitter reasoning_;
  std::optional<DraftedCalls> drafts_;
  std::optional<CallSplitter> calls_;
  std::optional<GemmaContent> gemma_content_;
};

}  // namespace

std::unique_ptr<ReplyReader> read_marked_reply(const Expectation& expectation) {
  return std::make_unique<MarkedReplyReader>(expectation);
}

}  // namespace baton::model
