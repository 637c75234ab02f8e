#include "model/text/grammar/schema/lowering.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "model/text/grammar/schema/errors.hpp"
#include "model/text/grammar/schema/regex_rules.hpp"
#include "model/text/grammar/schema/schema_rules.hpp"

namespace baton::model::grammar {
namespace {

Layout layout_of(const Json& format) {
  Layout layout{.style = format.value("style", "json"),
                .excludes = format.value("excludes", Layout().excludes)};
  if (format.value("type", "") == "qwen_xml_parameter") layout.style = "qwen_xml";
  const Json whitespace = format.value("max_whitespace_cnt", Json());
  if (!whitespace.is_null()) layout.max_whitespace = whitespace.get<int>();
  if (layout.style != "json") layout.parameter_types = find_parameter_types(format.at("json_schema").dump());
  return layout;
}

// Tells the client why the grammar of a strict schema allows no value.
[[noreturn]] void refuse_as_empty(const SchemaDocument& document, const Layout& layout) {
  TerminalNumbers unused;
  SchemaValues loose(document, /*heeds_exclusions=*/false);
  const SchemaGrammar grammar = schema_grammar(loose, layout, unused);
  if (grammar.ebnf) {
    throw GrammarError("no value can be written that is sure to meet its schema's 'oneOf' or 'not'");
  }
  throw GrammarError(
      fmt::format("no value can be written that meets all the keywords at {}", grammar.empty_at));
}

// A schema that is not strict is relaxed, step by step, until it has a grammar.
std::string ebnf_of_schema(const Json& format, TerminalNumbers& terminals) {
  const Layout layout = layout_of(format);
  const Json& schema = format.at("json_schema");
  const bool is_strict = format.value("strict", true);
  const Strictness leniency =
      format.value("checked", false) ? Strictness::refuse_invalid : Strictness::ignore_both;
  const SchemaDocument document(schema, is_strict ? Strictness::refuse_both : leniency,
                                format.value("field", ""));
  for (const bool heeds_exclusions : {true, false}) {
    try {
      SchemaValues values(document, heeds_exclusions);
      if (auto ebnf = schema_grammar(values, layout, terminals, /*may_relax=*/!heeds_exclusions).ebnf)
        return std::move(*ebnf);
    } catch (const GrammarError&) {
      if (is_strict) throw;
    }
    if (is_strict) refuse_as_empty(document, layout);
  }
  const Json any_of_type = document.root().types == object_type ? Json{{"type", "object"}} : Json(true);
  const SchemaDocument loosest(any_of_type, leniency, "");
  SchemaValues values(loosest, /*heeds_exclusions=*/false);
  return schema_grammar(values, layout, terminals).ebnf.value();
}

std::string ebnf_of_regex(const std::string& pattern, TerminalNumbers& terminals) {
  Rules rules(terminals);
  std::optional<std::string> ebnf = rules.ebnf(regex_rule(pattern, rules));
  if (!ebnf) throw GrammarError("no text matches its regex");
  return std::move(*ebnf);
}

void lower_formats(Json& format, TerminalNumbers& terminals) {
  const auto replace_with = [&](const std::string& ebnf) {
    format = {{"type", "grammar"}, {"grammar", ebnf}};
  };
  if (format.contains("json_schema")) {
    replace_with(ebnf_of_schema(format, terminals));
  } else if (format.contains("type") && format["type"] == "regex") {
    replace_with(ebnf_of_regex(format.at("pattern").get<std::string>(), terminals));
  } else if (format.is_structured()) {
    for (Json& part : format) lower_formats(part, terminals);
  }
}

}  // namespace

LoweredTag lower(const std::string& structural_tag) {
  try {
    Json tag = Json::parse(structural_tag);
    TerminalNumbers numbers;
    lower_formats(tag, numbers);
    LoweredTag lowered{tag.dump(), std::vector<std::string>(numbers.size())};
    for (const auto& [packed, number] : numbers) lowered.terminals[number] = packed;
    return lowered;
  } catch (const Json::exception& error) {
    throw GrammarError(fmt::format("its structural tag is not the right JSON: {}", error.what()));
  }
}

}  // namespace baton::model::grammar
