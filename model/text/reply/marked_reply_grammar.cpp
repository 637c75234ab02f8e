// The grammar of a reply that is one text, with markers around its reasoning and around its calls.
#include <fmt/format.h>

#include "model/text/reply/json_text.hpp"
#include "model/text/reply/reply_grammar.hpp"
#include "model/text/reply/tool_grammar.hpp"

namespace baton::model::tags {
namespace {

class MarkedReplyGrammar {
 public:
  MarkedReplyGrammar(const Expectation& expectation, bool is_loose)
      : expectation_(expectation),
        tools_(expectation, is_loose),
        dialect_(dialect_of_calls(expectation)),
        markers_(markers_of(dialect_)),
        thought_(markers_of(expectation.reasoning_dialect)) {}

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
        {tag(is_reasoning_open() ? "" : thought_.open, text_without({}), thought_.close), line_breaks()});
  }

  Format after_reasoning(const Format& answer) const {
    if (expectation_.reasoning == Reasoning::over) return answer;
    return sequence({is_reasoning_open() ? thoughts() : maybe(thoughts()), answer});
  }

  Format or_calls_in_reasoning(const Format& reply) const {
    if (expectation_.reasoning == Reasoning::over) return reply;
    Strings excluded{std::string(thought_.close), std::string(markers_.call_open)};
    if (!markers_.section_open.empty()) excluded.emplace_back(markers_.section_open);
    Formats unclosed{text_without(excluded), marked_calls()};
    if (!is_reasoning_open()) unclosed.insert(unclosed.begin(), literal(thought_.open));
    return one_of({reply, sequence(unclosed)});
  }

  Format content() const { return parse_object(expectation_.content_format, "the format of the content"); }

  // Qwen3-Coder's call, with or without the section around it.
  Format xml_call(bool in_section) const {
    std::string begin(markers_.call_open);
    std::string end(markers_.call_close);
    if (in_section) {
      begin.insert(0, fmt::format("{}\n", markers_.section_open));
      end += fmt::format("\n{}", markers_.section_close);
    }
    return tag(begin, tools_.name_and_arguments(fmt::format("{}\n", markers_.name_close)), end);
  }

  Format call() const {
    if (dialect_ == ToolDialect::qwen3_coder) return xml_call(/*in_section=*/true);
    if (dialect_ == ToolDialect::qwen) {
      return tag(fmt::format("{}\n{{\"name\": \"", markers_.call_open),
                 tools_.name_and_arguments(R"(", "arguments": )"),
                 fmt::format("}}\n{}", markers_.call_close));
    }
    if (dialect_ == ToolDialect::llama3) {
      const Format start = sequence({maybe(literal(R"("type": "function", )")), literal(R"("name": ")")});
      return tag("{", sequence({start, tools_.name_and_arguments(R"(", "parameters": )")}), "}");
    }
    std::string after_name(markers_.name_close);
    std::string end(markers_.call_close);
    if (!markers_.fence_open.empty()) {
      after_name += fmt::format("{}\n", markers_.fence_open);
      end.insert(0, fmt::format("\n{}", markers_.fence_close));
    }
    return tag(fmt::format("{}{}", markers_.call_open, markers_.name_open),
               tools_.name_and_arguments(after_name), end);
  }

  std::string_view separator() const {
    if (dialect_ == ToolDialect::llama3) return "; ";
    return dialect_ == ToolDialect::deepseek_v31 || dialect_ == ToolDialect::gemma4 ? "" : "\n";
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
    if (expectation_.reasoning != Reasoning::over) excluded.emplace_back(thought_.close);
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
  ToolGrammar tools_;
  ToolDialect dialect_;
  const CallMarkers& markers_;
  const ReasoningMarkers& thought_;
};

}  // namespace

Format marked_reply(const Expectation& expectation, bool is_loose) {
  return MarkedReplyGrammar(expectation, is_loose).reply();
}

}  // namespace baton::model::tags
