#include "model/text/reply/expectation.hpp"

#include <algorithm>

#include "model/text/reply/reply_grammar.hpp"

namespace baton::model {
namespace {

std::string tag_text(const Expectation& expectation, bool is_loose) {
  using tags::Format;
  const Format reply = expectation.reasoning_dialect == ReasoningDialect::harmony
                           ? tags::harmony_reply(expectation, is_loose)
                           : tags::marked_reply(expectation, is_loose);
  if (reply.is_null()) return {};
  const Format whole = {{"type", "structural_tag"}, {"format", reply}};
  return whole.dump(-1, ' ', false, Format::error_handler_t::replace);
}

}  // namespace

bool needs_grammar(const Expectation& expectation) {
  return expectation.calls == Calls::required || !expectation.content_format.empty() ||
         (expectation.dialect != ToolDialect::none && std::ranges::any_of(expectation.tools, &Tool::strict));
}

std::string structural_tag_for(const Expectation& expectation) {
  return tag_text(expectation, /*is_loose=*/false);
}

std::string looser_tag_for(const Expectation& expectation) {
  const bool has_schemas = expectation.calls == Calls::required || expectation.follows_schemas;
  if (!has_schemas || std::ranges::all_of(expectation.tools, &Tool::strict)) return {};
  return tag_text(expectation, /*is_loose=*/true);
}

}  // namespace baton::model
