#include "model/config/module_lists.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8

#include <fmt/core.h>
#include <fnmatch.h>
#include <pcre2.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace baton::model {
namespace {

constexpr const char* wildcards = "*?[";

// Most globs start with a layer's name, so most modules need no fnmatch().
bool matches_glob(const std::string& glob, const std::string& module) {
  return module.starts_with(std::string_view(glob).substr(0, glob.find_first_of(wildcards))) &&
         fnmatch(glob.c_str(), module.c_str(), 0) == 0;
}

PCRE2_SPTR as_pcre2(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.data());
}

}  // namespace

std::vector<std::string> read_strings(const Section& section, const char* key) {
  const nlohmann::json* list = section.find(key);
  if (list == nullptr) return {};
  if (!list->is_array() || !std::ranges::all_of(*list, &nlohmann::json::is_string))
    section.refuse(key, "expected a list of strings");
  return list->get<std::vector<std::string>>();
}

std::vector<std::string> module_and_parents(const std::string& module) {
  std::vector<std::string> names{module};
  for (std::size_t dot = module.rfind('.'); dot != std::string::npos; dot = names.back().rfind('.'))
    names.push_back(module.substr(0, dot));
  return names;
}

Exclusions::Exclusions(const Section& section, const char* key) {
  for (const std::string& entry : read_strings(section, key)) {
    if (entry.find_first_of(wildcards) == std::string::npos) {
      names_.insert(entry.substr(0, entry.find_last_not_of('.') + 1));
      continue;
    }
    globs_.push_back(entry);
    if (!entry.ends_with('*')) globs_.push_back(entry + ".*");
  }
}

bool Exclusions::covers(const std::string& module) const {
  const std::string_view name = module;
  for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
    if (names_.contains(name.substr(0, dot)) || names_.contains(name.substr(dot + 1))) return true;
  }
  return names_.contains(name) ||
         std::ranges::any_of(globs_, [&](const std::string& glob) { return matches_glob(glob, module); });
}

void Targets::add(const Section& section, const char* key, int value) {
  constexpr std::string_view mark = "re:";
  for (const std::string& entry : read_strings(section, key)) {
    if (!entry.starts_with(mark)) {
      names_[entry] = value;
      continue;
    }
    const std::string quoted = fmt::format("{:.100}", nlohmann::json(entry).dump());
    const std::string_view pattern = std::string_view(entry).substr(mark.size());
    int error = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code* code =
        pcre2_compile(as_pcre2(pattern), pattern.size(), PCRE2_ANCHORED, &error, &offset, nullptr);
    if (code == nullptr) section.refuse(key, quoted + " is not a valid regular expression");
    expressions_[entry] = {
        {code, pcre2_code_free},
        value,
        fmt::format("{} has {}, which takes too long to match", section.path_of(key), quoted)};
  }
}

std::optional<int> Targets::find(const std::string& module, const std::string& class_name) const {
  // A sound expression needs a few hundred steps for a name, and a model has up to 100,000 modules.
  constexpr std::uint32_t most_steps = 100'000;
  if (const auto named = names_.find(module); named != names_.end()) return named->second;
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> limits(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  pcre2_set_match_limit(limits.get(), most_steps);
  for (const auto& [entry, expression] : expressions_) {
    const int result =
        pcre2_match(expression.code.get(), as_pcre2(module), module.size(), 0, 0, match.get(), limits.get());
    if (result >= 0) return expression.value;
    if (result != PCRE2_ERROR_NOMATCH) throw std::runtime_error(expression.too_slow);
  }
  const auto of_class = names_.find(class_name);
  return of_class != names_.end() ? std::optional(of_class->second) : std::nullopt;
}

}  // namespace baton::model
