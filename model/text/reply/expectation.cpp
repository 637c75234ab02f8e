#include "model/text/reply/expectation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "model/text/grammar/grammar_compiler.hpp"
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

std::string regex_escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    escaped +=
        byte >= 0x80 || std::isalnum(byte) != 0 ? std::string(1, letter) : fmt::format("\\x{:02x}", byte);
  }
  return escaped;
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

Format any_number_of(const Format& content) {
  return {{"type", "star"}, {"content", content}};
}

Format json_like(const Format& schema, std::string_view style = "json") {
  return {
      {"type", "json_schema"}, {"json_schema", schema}, {"style", style}, {"max_whitespace_cnt", max_spaces}};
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

bool names_another_type(const Format& name) {
  static const Strings names{"array", "boolean", "integer", "null", "number", "string"};
  return name.is_string() && std::ranges::count(names, name.get<std::string>()) > 0;
}

// Arguments are an object, whether or not the schema says so. If the tool is not strict, an invalid type such
// as "dict" is passed over.
Format schema_of(const Tool& tool) {
  if (tool.parameters.empty()) return {{"type", "object"}, {"properties", Format::object()}};
  const std::string what = fmt::format("the parameters of tool '{}'", tool.name);
  Format schema = parse(tool.parameters, what);
  const Format type = schema.value("type", Format("object"));
  // A value that is no array iterates over itself.
  if (std::find(type.begin(), type.end(), "object") == type.end() &&
      (tool.strict || std::any_of(type.begin(), type.end(), names_another_type))) {
    throw GrammarError(what + " must have the type \"object\"");
  }
  schema["type"] = "object";
  return schema;
}

class ReplyGrammar {
 public:
  // With `is_loose`, only strict tools follow their schemas.
  ReplyGrammar(const Expectation& expectation, bool is_loose)
      : expectation_(expectation),
        is_loose_(is_loose),
        dialect_(dialect_of_calls(expectation)),
        markers_(markers_of(dialect_)) {}

  // Null if any reply will do.
  Format reply() const {
    const bool has_format = !expectation_.content_format.empty();
    if (dialect_ == ToolDialect::none) return has_format ? after_reasoning(content()) : Format();
    if (expectation_.calls == Calls::required) return or_calls_in_reasoning(after_reasoning(only_calls()));
    if (has_format) return or_calls_in_reasoning(after_reasoning(one_of({content(), only_calls()})));
    const Format text = dialect_ == ToolDialect::llama3 ? llama3_text_or_calls() : text_and_calls();
    // Reasoning that is never closed passes for text, so the calls in it are proper ones.
    return expectation_.reasoning == Reasoning::over ? text : sequence({maybe(thoughts()), text});
  }

 private:
  bool is_reasoning_open() const { return expectation_.reasoning == Reasoning::open; }

  Format thoughts() const {
    return sequence(
        {tag(is_reasoning_open() ? "" : think_open, text_without({}), think_close), line_breaks()});
  }

  Format after_reasoning(const Format& answer) const {
    if (expectation_.reasoning == Reasoning::over) return answer;
    return sequence({is_reasoning_open() ? thoughts() : maybe(thoughts()), answer});
  }

  Format or_calls_in_reasoning(const Format& reply) const {
    if (expectation_.reasoning == Reasoning::over) return reply;
    Strings excluded{std::string(think_close), std::string(markers_.call_open)};
    if (!markers_.section_open.empty()) excluded.emplace_back(markers_.section_open);
    Formats unclosed{text_without(excluded), marked_calls()};
    if (!is_reasoning_open()) unclosed.insert(unclosed.begin(), literal(think_open));
    return one_of({reply, sequence(unclosed)});
  }

  Format content() const { return parse(expectation_.content_format, "the format of the content"); }

  bool follows_schema(const Tool& tool) const {
    if (tool.strict || is_loose_) return tool.strict;
    if (expectation_.calls == Calls::required) return true;
    return expectation_.follows_schemas && parse(tool.parameters, tool.field)["type"] == "object";
  }

  Format arguments(const Tool& tool) const {
    Format format = json_like(schema_of(tool), style_of_arguments());
    format["strict"] = tool.strict;
    format["field"] = tool.field;
    return dialect_ == ToolDialect::glm ? sequence({line_breaks(), format}) : format;
  }

  std::string_view style_of_arguments() const {
    if (dialect_ == ToolDialect::qwen3_coder) return "qwen_xml";
    if (dialect_ == ToolDialect::glm) return "glm_xml";
    return is_dsml(dialect_) ? "deepseek_xml" : "json";
  }

  Format any_arguments() const {
    if (markers_.key_open.empty()) return json_like({{"type", "object"}, {"additionalProperties", true}});
    const Format key = pattern(R"([^"<>\n]+)");
    const Format parameter = sequence({literal(markers_.key_open), key, any_value(), line_breaks()});
    return sequence({line_breaks(), any_number_of(parameter)});
  }

  // From the end of a parameter's key.
  Format any_value() const {
    const Format text = text_without({});
    const std::string_view close = markers_.value_close;
    if (is_dsml(dialect_)) {
      return one_of(
          {tag(dsml_text_follows, text, close), tag(dsml_json_follows, json_like(Format::object()), close)});
    }
    if (markers_.value_open.empty()) return tag(markers_.key_close, text, close);
    return sequence({literal(markers_.key_close), line_breaks(), tag(markers_.value_open, text, close)});
  }

  // A tool's name, then `after_name`, then its arguments. The tools that take any arguments share one regex
  // for their names, as each further choice adds to the work of following the grammar.
  Format name_and_arguments(std::string_view after_name) const {
    const bool is_json = dialect_ == ToolDialect::qwen || dialect_ == ToolDialect::llama3;
    Formats choices;
    Strings loose_names;
    for (const Tool& tool : expectation_.tools) {
      const std::string head = (is_json ? json_escaped(tool.name) : tool.name) + std::string(after_name);
      if (follows_schema(tool)) {
        choices.push_back(sequence({literal(head), arguments(tool)}));
      } else {
        loose_names.push_back(regex_escaped(head));
      }
    }
    if (!loose_names.empty()) {
      choices.push_back(sequence({pattern(fmt::to_string(fmt::join(loose_names, "|"))), any_arguments()}));
    }
    return one_of(choices);
  }

  // Qwen3-Coder's call, with or without the section around it.
  Format xml_call(bool in_section) const {
    std::string begin(markers_.call_open);
    std::string end(markers_.call_close);
    if (in_section) {
      begin.insert(0, fmt::format("{}\n", markers_.section_open));
      end += fmt::format("\n{}", markers_.section_close);
    }
    return tag(begin, name_and_arguments(fmt::format("{}\n", markers_.name_close)), end);
  }

  Format call() const {
    if (dialect_ == ToolDialect::qwen3_coder) return xml_call(/*in_section=*/true);
    if (dialect_ == ToolDialect::qwen) {
      return tag(fmt::format("{}\n{{\"name\": \"", markers_.call_open),
                 name_and_arguments(R"(", "arguments": )"), fmt::format("}}\n{}", markers_.call_close));
    }
    if (dialect_ == ToolDialect::llama3) {
      const Format start = sequence({maybe(literal(R"("type": "function", )")), literal(R"("name": ")")});
      return tag("{", sequence({start, name_and_arguments(R"(", "parameters": )")}), "}");
    }
    std::string after_name(markers_.name_close);
    std::string end(markers_.call_close);
    if (!markers_.fence_open.empty()) {
      after_name += fmt::format("{}\n", markers_.fence_open);
      end.insert(0, fmt::format("\n{}", markers_.fence_close));
    }
    return tag(fmt::format("{}{}", markers_.call_open, markers_.name_open), name_and_arguments(after_name),
               end);
  }

  std::string_view separator() const {
    if (dialect_ == ToolDialect::llama3) return "; ";
    return dialect_ == ToolDialect::deepseek_v31 ? "" : "\n";
  }

  Format call_list() const {
    if (!expectation_.parallel_calls) return call();
    if (dialect_ == ToolDialect::glm) {  // Its releases differ in the separator.
      return {{"type", "plus"}, {"content", sequence({call(), line_breaks()})}};
    }
    return {{"type", "tags_with_separator"},
            {"tags", Format::array({call()})},
            {"separator", separator()},
            {"at_least_one", true}};
  }

  Format section() const {
    const std::string_view margin = is_dsml(dialect_) ? "\n" : "";
    return tag(fmt::format("{}{}", markers_.section_open, margin), call_list(),
               fmt::format("{}{}", margin, markers_.section_close));
  }

  // Whether one section holds all the calls.
  bool has_section() const { return !markers_.section_open.empty() && dialect_ != ToolDialect::qwen3_coder; }

  Format marked_calls() const {
    if (dialect_ == ToolDialect::llama3) return sequence({literal(markers_.call_open), call_list()});
    return has_section() ? section() : call_list();
  }

  Format only_calls() const {
    if (dialect_ != ToolDialect::llama3) return sequence({line_breaks(), marked_calls()});
    return sequence({line_breaks(), maybe(literal(markers_.call_open)), call_list()});
  }

  Format text_and_calls() const {
    Strings triggers{std::string(has_section() ? markers_.section_open : markers_.call_open)};
    Formats tags(1, has_section() ? section() : call());
    // The parser takes a call outside a section too.
    Strings excluded;
    if (has_section()) excluded.emplace_back(markers_.call_open);
    if (dialect_ == ToolDialect::qwen3_coder) {
      triggers.emplace_back(markers_.section_open);
      tags.push_back(xml_call(/*in_section=*/false));
    }
    return {{"type", "triggered_tags"},
            {"triggers", triggers},
            {"tags", tags},
            {"stop_after_first", has_section() || !expectation_.parallel_calls},
            {"excludes", excluded}};
  }

  // An answer that starts with a brace is a call if it names a tool. With a strict tool it must then be a
  // proper one. Other names are left free, as each that is excluded makes the grammar much slower to compile.
  Format llama3_text_or_calls() const {
    Strings excluded{std::string(markers_.call_open)};
    if (!needs_grammar(expectation_)) return sequence({text_without(excluded), maybe(marked_calls())});
    if (expectation_.reasoning != Reasoning::over) excluded.emplace_back(think_close);
    // One regex for all the prose. With a rule for its first character, a mask would have to try every token.
    std::string prose = R"((?![ \t\r\n]*\{))";
    for (const std::string& marker : excluded)
      prose += fmt::format(R"((?![\s\S]*{}))", regex_escaped(marker));
    prose += R"([\s\S]*)";
    for (const Tool& tool : expectation_.tools) {
      if (tool.strict) excluded.push_back(json_quoted(tool.name));
    }
    const Format object = sequence({line_breaks(), literal("{"), text_without(excluded)});
    const Format text = sequence({one_of({pattern(prose), object}), maybe(marked_calls())});
    return one_of({text, sequence({line_breaks(), call_list()})});
  }

  const Expectation& expectation_;
  bool is_loose_;
  ToolDialect dialect_;
  const CallMarkers& markers_;
};

std::string tag_text(const Format& reply) {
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
  return tag_text(ReplyGrammar(expectation, /*is_loose=*/false).reply());
}

std::string looser_tag_for(const Expectation& expectation) {
  const bool has_schemas = expectation.calls == Calls::required || expectation.follows_schemas;
  if (!has_schemas || std::ranges::all_of(expectation.tools, &Tool::strict)) return {};
  return tag_text(ReplyGrammar(expectation, /*is_loose=*/true).reply());
}

}  // namespace baton::model
