// An input is a byte that chooses the dialect, one for the rest of the expectation, one that seeds the cuts,
// and then a reply.
#include <algorithm>
#include <array>
#include <random>
#include <utility>

#include "model/text/reply/json_text.hpp"
#include "model/text/reply/reply_parser.hpp"
#include "model/text/utf8.hpp"
#include "tests/fuzz/target.hpp"

namespace baton::fuzz {
namespace {

using model::Expectation;
using model::Reasoning;
using model::ToolDialect;

constexpr int dialects = static_cast<int>(ToolDialect::harmony) + 1;

struct Reply {
  std::string reasoning;
  std::string content;
  std::vector<std::pair<std::string, std::string>> calls;  // Names and arguments.

  bool has_broken_call = false;

  bool operator==(const Reply&) const = default;
};

model::ReasoningDialect reasoning_dialect_of(ToolDialect dialect) {
  if (dialect == ToolDialect::harmony) return model::ReasoningDialect::harmony;
  return dialect == ToolDialect::gemma4 ? model::ReasoningDialect::gemma4 : model::ReasoningDialect::think;
}

Expectation take_expectation(std::string_view& input) {
  const auto dialect = static_cast<ToolDialect>(take_byte(input) % dialects);
  const int flags = take_byte(input);
  return {.dialect = dialect,
          .reasoning_dialect = reasoning_dialect_of(dialect),
          .reasoning = static_cast<Reasoning>((flags >> 3) % 3),
          .tools = {{.name = "now", .types = {.named = {{"a", model::json_text}}}},
                    {.name = "now_in"},
                    {.name = "é"}},
          .calls = (flags & 1) != 0 ? model::Calls::required : model::Calls::allowed,
          .parallel_calls = (flags & 2) == 0,
          .content_format = (flags & 4) != 0 ? R"({"type": "any_text"})" : "",
          .streams_calls = (flags & 64) == 0};
}

void add(Reply& reply, const model::ReplyDelta& delta) {
  require(model::is_valid_utf8(delta.reasoning) && model::is_valid_utf8(delta.content), "text is UTF-8");
  reply.reasoning += delta.reasoning;
  reply.content += delta.content;
  for (const model::CallDelta& call : delta.calls) {
    if (!call.name.empty()) reply.calls.emplace_back(call.name, "");
    require(!reply.calls.empty() && call.index + 1 == std::ssize(reply.calls),
            "calls come one after another");
    require(model::is_valid_utf8(call.arguments), "arguments are UTF-8");
    reply.calls.back().second += call.arguments;
  }
}

template <typename Predicate>
Reply parse(const Expectation& expectation, std::string_view text, Predicate cuts_here) {
  model::ReplyParser parser(expectation);
  Reply reply;
  std::string piece;
  model::for_each_character(text, [&](std::string_view character) {
    if (cuts_here()) add(reply, parser.push(std::exchange(piece, {})));
    piece += character;
  });
  add(reply, parser.push(piece));
  add(reply, parser.finish(/*is_cut=*/false));
  reply.has_broken_call = parser.has_broken_call();
  return reply;
}

void check_reply(const Reply& reply, const Expectation& expectation, std::string_view text) {
  for (const auto& call : reply.calls) {
    require(std::ranges::count(expectation.tools, call.first, &model::Tool::name) == 1,
            "a call names a tool");
    require(model::json_type_of(call.second) == model::json_object ||
                (expectation.streams_calls && reply.has_broken_call),
            "a call is whole, unless it was streamed and is known to be broken");
  }
  require(expectation.parallel_calls || reply.calls.size() <= 1, "there is one call at most, if asked");
  if (expectation.reasoning != Reasoning::over) return;
  // These two may begin to reason again, and keep their markers out of the content.
  if (expectation.reasoning_dialect != model::ReasoningDialect::think && text.find_first_of('|') != text.npos)
    return;
  require(reply.reasoning.empty(), "reasoning that is over stays so");
  require(!reply.calls.empty() || reply.content == text, "a reply without calls is all content");
}

Verdict check_tool_calls(std::string_view input) {
  const Expectation expectation = take_expectation(input);
  std::minstd_rand random(take_byte(input));
  const std::string text = model::valid_utf8(input);
  const Reply whole = parse(expectation, text, [] { return false; });
  check_reply(whole, expectation, text);
  require(parse(expectation, text, [] { return true; }) == whole, "a character at a time gives the same");
  require(parse(expectation, text, [&] { return random() % 8 == 0; }) == whole, "any pieces give the same");
  return whole.calls.empty() ? Verdict::refused : Verdict::accepted;
}

// In the order of ToolDialect. A call is required, so the first borrows Qwen's form.
constexpr std::array<const char*, dialects> replies{
    R"(<tool_call>{"arguments": "{\"a\": 1}", "id": [2], "name": "\u00e9"}</tool_call>)",
    "Hm.\n<tool_call>\n{\"name\": \"now\", \"arguments\": {\"a\": [\"}\\\"\"]}}\n</tool_call>\n"
    "<tool_call>{\"name\": \"é\"}</tool_call> Done.",
    R"({"type": "function", "name": "now", "parameters": {"a": 1}}; <|python_tag|>{"name": "now_in"})",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>now\n```json\n{\"a\": \"é\"}\n```"
    "<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>é<｜tool▁call▁end｜><"
    "｜tool▁calls▁end｜>",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>now_in<｜tool▁sep｜>{}<｜tool▁call▁end｜><"
    "｜tool▁calls▁end｜>",
    "\n\n<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"now\">\n"
    "<｜DSML｜parameter name=\"a\" string=\"true\">\"é\"\n</｜DSML｜parameter>\n"
    "<｜DSML｜parameter name=\"b\" string=\"false\">[1, {}] </｜DSML｜parameter>\n"
    "<｜DSML｜parameter name=\"c\" string=\"false\">-1.5e3</｜DSML｜parameter>\n"
    "</｜DSML｜invoke>\n<｜DSML｜invoke name=\"é\"/>\n</｜DSML｜tool_calls>",
    "<｜DSML｜function_calls>\n<｜DSML｜invoke name=\"now\">\n</｜DSML｜invoke>\n</｜DSML｜function_calls>",
    "<tool_call>\n<function=now>\n<parameter=a>\n7\n</parameter>\n<parameter=b>\n[1, {}]\n</parameter>\n"
    "</function>\n</tool_call>\n<function=é></function>",
    "<tool_call>now\n<arg_key>a</arg_key>\n<arg_value>7</arg_value><arg_key>b</arg_key><arg_value>null"
    "</arg_value></tool_call><tool_call>é</tool_call>",
    R"(<|channel>thought a<channel|>b<|tool_call>call:now{a:<|"|>"é<|"|>,b:[1,{"c":None}]}<tool_call|>)"
    "<|tool_call>call:é{}<tool_call|>",
    "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>commentary<|message|>b<|end|>"
    R"(<|start|>assistant<|channel|>commentary to=functions.now <|constrain|>json<|message|>{"a": "<|end|>"})",
};

std::vector<std::string> tool_calls_seeds() {
  constexpr char required = 1;
  constexpr char may_reason = 1 << 3;
  constexpr char not_streamed = 1 << 6;
  std::vector<std::string> inputs;
  for (int index = 0; index < dialects; ++index) {
    const auto dialect = static_cast<char>(index);
    inputs.push_back(std::string{dialect, required, 1} + replies[index]);
    inputs.push_back(std::string{dialect, required | not_streamed, 3} + "<think>a" + replies[index]);
    inputs.push_back(std::string{dialect, required | may_reason, 2} + "<think>\na\n</think>\n" +
                     replies[index]);
  }
  return inputs;
}

}  // namespace

Target tool_calls_target() {
  return {.check = check_tool_calls,
          .seeds = tool_calls_seeds(),
          .words = words_of(
              R"(<think> </think> <tool_call> </tool_call> <|python_tag|> <｜tool▁calls▁begin｜> )"
              R"(<｜tool▁calls▁end｜> <｜tool▁call▁begin｜> <｜tool▁call▁end｜> <｜tool▁sep｜> ``` )"
              R"(<｜DSML｜tool_calls> </｜DSML｜invoke> </｜DSML｜parameter> "name": "arguments": )"
              R"("parameters": "now" null true { } [ ] " \ "> "/> \ud800 😀 ; )"
              R"(<|channel> <channel|> <|tool_call> <|"|> <|start|> <|channel|> <|message|> <|end|> to= )"
              "\n")};
}

}  // namespace baton::fuzz
