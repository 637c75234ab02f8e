#include "model/text/reply/expectation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "model/text/grammar_compiler.hpp"
#include "model/text/reply/json_text.hpp"
#include "model/text/reply/markers.hpp"

namespace baton::model {
namespace {

// Ordered, since a grammar wants an object's members in the order of its schema.
using Format = nlohmann::ordered_json;
using Formats = std::vector<Format>;
using Strings = std::vector<std::string>;

// Between two parts of the arguments. Without a bound, a model can go on with spaces for ever.
constexpr int max_spaces = 2;

Format literal(std::string_view text) {
  return {{"type", "const_string"}, {"value", text}};
}

Format pattern(std::string_view regex) {
  return {{"type", "regex"}, {"pattern", regex}};
}

Format text_without(const Strings& excluded) {
  return {{"type", "any_text"}, {"excludes", excluded}};
}

Format sequence(const Formats& elements) {
  return {{"type", "sequence"}, {"elements", elements}};
}

Format one_of(const Formats& elements) {
  return {{"type", "or"}, {"elements", elements}};
}

Format maybe(const Format& content) {
  return {{"type", "optional"}, {"content", content}};
}

Format tag(std::string_view begin, const Format& content, std::string_view end) {
  return {{"type", "tag"}, {"begin", begin}, {"content", content}, {"end", end}};
}

// Models put a blank line after their reasoning, and before their calls.
Format line_breaks() {
  return pattern(R"(\n{0,2})");
}

Format parse(const std::string& text, const std::string& what) {
  Format value = Format::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!value.is_object()) throw GrammarError(what + " must be a JSON object");
  return value;
}

// Arguments are an object, whether or not the schema says so.
Format schema_of(const Tool& tool) {
  if (tool.parameters.empty()) return {{"type", "object"}, {"properties", Format::object()}};
  const std::string what = fmt::format("the parameters of tool '{}'", tool.name);
  Format schema = parse(tool.parameters, what);
  const Format type = schema.value("type", Format("object"));
  // A value that is no array iterates over itself.
  if (std::find(type.begin(), type.end(), "object") == type.end()) {
    throw GrammarError(what + " must have the type \"object\"");
  }
  schema["type"] = "object";
  return schema;
}

class AnswerGrammar {
 public:
  explicit AnswerGrammar(const Expectation& expectation)
      : expectation_(expectation), dialect_(dialect_of_calls(expectation)), markers_(markers_of(dialect_)) {}

  // Null if any answer will do.
  Format answer() const {
    const bool may_call = dialect_ != ToolDialect::none;
    if (may_call && expectation_.calls == Calls::required) return only_calls();
    if (!expectation_.content_format.empty()) {
      const Format content = parse(expectation_.content_format, "the format of the content");
      return may_call ? one_of({content, only_calls()}) : content;
    }
    const std::vector<Tool>& tools = expectation_.tools;
    const bool is_strict =
        std::any_of(tools.begin(), tools.end(), [](const Tool& tool) { return tool.strict; });
    if (!may_call || !is_strict) return nullptr;
    return dialect_ == ToolDialect::llama3 ? llama3_text_or_calls() : text_and_calls();
  }

 private:
  Format arguments(const Tool& tool) const {
    const bool follows_schema = tool.strict || expectation_.calls == Calls::required;
    const Format any_object = {{"type", "object"}, {"additionalProperties", true}};
    return {{"type", "json_schema"},
            {"json_schema", follows_schema ? schema_of(tool) : any_object},
            {"style", dialect_ == ToolDialect::deepseek_v4 ? "deepseek_xml" : "json"},
            {"max_whitespace_cnt", max_spaces}};
  }

  Format call(const Tool& tool) const {
    const std::string name = json_quoted(tool.name);
    if (dialect_ == ToolDialect::qwen) {
      return tag(fmt::format("{}\n{{\"name\": {}, \"arguments\": ", markers_.call_open, name),
                 arguments(tool), fmt::format("}}\n{}", markers_.call_close));
    }
    if (dialect_ == ToolDialect::llama3) {
      const Format head = literal(fmt::format(R"("name": {}, "parameters": )", name));
      return tag("{", sequence({maybe(literal(R"("type": "function", )")), head, arguments(tool)}), "}");
    }
    std::string begin =
        fmt::format("{}{}{}{}", markers_.call_open, markers_.name_open, tool.name, markers_.name_close);
    std::string end(markers_.call_close);
    if (!markers_.fence_open.empty()) {
      begin += fmt::format("{}\n", markers_.fence_open);
      end.insert(0, fmt::format("\n{}", markers_.fence_close));
    }
    return tag(begin, arguments(tool), end);
  }

  Formats each_call() const {
    Formats calls;
    for (const Tool& tool : expectation_.tools) calls.push_back(call(tool));
    return calls;
  }

  std::string_view separator() const {
    if (dialect_ == ToolDialect::llama3) return "; ";
    return dialect_ == ToolDialect::deepseek_v31 ? "" : "\n";
  }

  Format call_list() const {
    return {{"type", "tags_with_separator"},
            {"tags", each_call()},
            {"separator", separator()},
            {"at_least_one", true},
            {"stop_after_first", !expectation_.parallel_calls}};
  }

  Format section() const {
    const std::string_view margin = dialect_ == ToolDialect::deepseek_v4 ? "\n" : "";
    return tag(fmt::format("{}{}", markers_.section_open, margin), call_list(),
               fmt::format("{}{}", margin, markers_.section_close));
  }

  bool has_section() const { return !markers_.section_open.empty(); }

  Format only_calls() const {
    if (dialect_ != ToolDialect::llama3)
      return sequence({line_breaks(), has_section() ? section() : call_list()});
    return sequence({line_breaks(), maybe(literal(markers_.call_open)), call_list()});
  }

  Format text_and_calls() const {
    // The parser takes a call outside a section too. Reasoning has a branch of its own.
    Strings excluded;
    if (has_section()) excluded.emplace_back(markers_.call_open);
    if (expectation_.reasoning == Reasoning::may_open) excluded.emplace_back(think_open);
    return {{"type", "triggered_tags"},
            {"triggers", Strings{std::string(has_section() ? markers_.section_open : markers_.call_open)}},
            {"tags", has_section() ? Formats{section()} : each_call()},
            {"stop_after_first", has_section() || !expectation_.parallel_calls},
            {"excludes", excluded}};
  }

  // An answer that starts with a brace is a call if it names a tool, so then it must be a proper one.
  Format llama3_text_or_calls() const {
    // Without its first character, which the pattern before the text may have taken.
    Strings excluded{std::string(markers_.call_open.substr(1))};
    const Format prose = sequence({pattern(R"([^{ \t\r\n])"), text_without(excluded)});
    for (const Tool& tool : expectation_.tools) excluded.push_back(json_quoted(tool.name));
    const Format object = sequence({literal("{"), text_without(excluded)});
    const Format marked_calls = sequence({literal(markers_.call_open), call_list()});
    const Format text = sequence({maybe(one_of({prose, object})), maybe(marked_calls)});
    return sequence({pattern(R"([ \t\r\n]*)"), one_of({text, call_list()})});
  }

  const Expectation& expectation_;
  ToolDialect dialect_;
  const CallMarkers& markers_;
};

Format with_reasoning(Reasoning reasoning, const Format& answer) {
  if (reasoning == Reasoning::over) return answer;
  const bool is_open = reasoning == Reasoning::open;
  const Format thoughts =
      sequence({tag(is_open ? "" : think_open, text_without({}), think_close), line_breaks()});
  return sequence({is_open ? thoughts : maybe(thoughts), answer});
}

}  // namespace

std::string structural_tag_for(const Expectation& expectation) {
  const Format answer = AnswerGrammar(expectation).answer();
  if (answer.is_null()) return {};
  const Format whole = {{"type", "structural_tag"},
                        {"format", with_reasoning(expectation.reasoning, answer)}};
  return whole.dump(-1, ' ', false, Format::error_handler_t::replace);
}

}  // namespace baton::model
