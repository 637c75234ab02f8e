// The grammar of gpt-oss's replies: any number of messages that lead up to one final message or one call. The
// model ends its reply after a call, so there is never a second.
#include "model/text/reply/reply_grammar.hpp"
#include "model/text/reply/tool_grammar.hpp"

namespace baton::model::tags {
namespace {

// A marker would start or end a message, and so lead the parser out of what the grammar holds.
Format text() {
  return text_without(Strings(harmony::markers.begin(), harmony::markers.end()));
}

Format to_next_header() {
  return literal("<|end|><|start|>assistant");
}

// The recipient follows the channel or the role. gpt-oss calls tools from its analysis channel too.
Format call(const Expectation& expectation, bool is_loose) {
  const Format opening = pattern(R"((<\|channel\|>(commentary|analysis))? to=functions\.)");
  const Format closing = pattern(R"((<\|channel\|>commentary)?( ?<\|constrain\|>json| json)?<\|message\|>)");
  return sequence({opening, ToolGrammar(expectation, is_loose).name_and_arguments("", closing)});
}

}  // namespace

Format harmony_reply(const Expectation& expectation, bool is_loose) {
  const bool may_call = dialect_of_calls(expectation) != ToolDialect::none;
  const bool must_call = may_call && expectation.calls == Calls::required;
  const bool has_format = !expectation.content_format.empty();
  if (!may_call && !has_format) return {};

  const Format content =
      has_format ? parse_object(expectation.content_format, "the format of the content") : text();
  Formats last_messages;
  if (may_call) last_messages.push_back(call(expectation, is_loose));
  if (!must_call) {
    const Format header = pattern(R"(<\|channel\|>final( ?<\|constrain\|>(json|JSON))?<\|message\|>)");
    last_messages.push_back(sequence({header, content}));
  }
  // Commentary without a recipient is content, so there is none where the content is constrained.
  const Format lead_header = must_call || has_format
                                 ? literal(harmony::analysis_header)
                                 : pattern(R"(<\|channel\|>(analysis|commentary)<\|message\|>)");
  Format messages =
      sequence({any_number_of(sequence({lead_header, text(), to_next_header()})), one_of(last_messages)});

  if (expectation.reasoning == Reasoning::may_open) return messages;
  if (expectation.reasoning == Reasoning::open) return sequence({text(), to_next_header(), messages});
  return must_call ? sequence({to_next_header(), messages}) : content;
}

}  // namespace baton::model::tags
