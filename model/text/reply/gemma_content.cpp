#include "model/text/reply/gemma_content.hpp"

#include <algorithm>
#include <utility>

#include "model/text/reply/markers.hpp"

namespace baton::model {
namespace {

// If a message with both content and calls is followed by their results, Gemma's template ends the model's
// turn and opens no other. The model then opens one itself.
constexpr std::string_view model_turn_open = "<|turn>model\n";
constexpr std::string_view turn_open = "<|turn>";

}  // namespace

bool GemmaContent::is_needed(const Expectation& expectation) {
  return expectation.content_format.empty() && (expectation.reasoning_dialect == ReasoningDialect::gemma4 ||
                                                dialect_of_calls(expectation) == ToolDialect::gemma4);
}

GemmaContent::GemmaContent(const Expectation& expectation) {
  if (expectation.reasoning_dialect == ReasoningDialect::gemma4 && expectation.trims_reasoning) {
    markers_ = {gemma4_thought_markers.open, gemma4_channel_open, gemma4_thought_markers.close};
  }
  if (dialect_of_calls(expectation) == ToolDialect::gemma4) {
    markers_.insert(markers_.end(), {gemma4_markers.call_open, gemma4_markers.call_close, gemma4_quote,
                                     model_turn_open, turn_open});
  }
}

void GemmaContent::clean(ReplyDelta& delta, bool is_last) {
  if (!delta.reasoning.empty()) reasoning_.note_earlier_text();
  text_.append(std::exchange(delta.content, {}));
  while (!text_.empty()) {
    pass(text_.take_until(markers_), delta);
    const auto marker = text_.take_marker(markers_);
    if (!marker) break;
    if (marker == gemma4_thought_markers.close) is_in_thought_ = false;
    if (marker->starts_with(gemma4_channel_open) && !std::exchange(is_in_thought_, true))
      reasoning_.begin_stretch();
  }
  if (!is_last) return;
  // What is left is the start of a marker, which is text unless it holds a shorter marker.
  const std::string_view rest = text_.take_rest();
  const auto starts_it = [&](std::string_view marker) { return rest.starts_with(marker); };
  if (std::ranges::none_of(markers_, starts_it)) pass(rest, delta);
}

void GemmaContent::pass(std::string_view text, ReplyDelta& delta) {
  if (is_in_thought_) {
    reasoning_.pass(text, delta.reasoning);
  } else {
    delta.content += text;
  }
}

}  // namespace baton::model
