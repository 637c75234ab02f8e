#include "model/text/grammar/schema/gemma_notation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "model/text/call_markers.hpp"
#include "model/text/grammar/schema/regex.hpp"

namespace baton::model::grammar {
namespace {

const Language& bare_keys() {
  static const Language keys = full_matches(R"((?! )[^\x00-\x1f:,{}\[\]<"]+(?<! ))");
  return keys;
}

std::string quoted(const std::string& text) {
  return fmt::format("{0}{1}{0}", gemma4_quote, text);
}

}  // namespace

const Language& holding_gemma_quote() {
  static const Language texts = containing(gemma4_quote);
  return texts;
}

std::string gemma_key(const std::string& key) {
  return bare_keys().has(key) ? key : quoted(key);
}

Rule gemma_keys(const Language& keys, Rules& rules) {
  return rules.choice({{rules.terminal(intersection(keys, bare_keys()))},
                       {gemma_strings(difference(keys, bare_keys()), rules)}});
}

Rule gemma_strings(const Language& texts, Rules& rules) {
  const Rule quote = rules.terminal(just({std::string(gemma4_quote)}));
  return rules.sequence({quote, rules.terminal(texts), quote});
}

std::optional<std::string> gemma_value(const Json& value) {
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    return holding_gemma_quote().has(text) ? std::nullopt : std::optional(quoted(text));
  }
  if (!value.is_structured()) return value.dump();
  std::vector<std::string> items;
  for (const auto& item : value.items()) {
    const std::optional<std::string> text = gemma_value(item.value());
    if (!text || holding_gemma_quote().has(item.key())) return std::nullopt;
    items.push_back(value.is_object() ? gemma_key(item.key()) + ':' + *text : *text);
  }
  const std::string list = fmt::to_string(fmt::join(items, ","));
  return value.is_object() ? '{' + list + '}' : '[' + list + ']';
}

void sort_as_gemma(std::vector<std::string>& keys) {
  const auto lower = [](unsigned char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter + 'a' - 'A' : letter;
  };
  std::ranges::stable_sort(keys, [&](const std::string& left, const std::string& right) {
    return std::ranges::lexicographical_compare(left, right, {}, lower, lower);
  });
}

}  // namespace baton::model::grammar
