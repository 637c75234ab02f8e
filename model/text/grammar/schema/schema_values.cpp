#include "model/text/grammar/schema/schema_values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "model/text/grammar/schema/errors.hpp"
#include "model/text/grammar/schema/formats.hpp"

namespace baton::model::grammar {
namespace {

// How many levels of required members are searched for one that has no value.
constexpr int most_proof_depth = 4;

// In the order of Comparison.
constexpr std::array bound_keywords{"minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"};

}  // namespace

const std::vector<Branch>& SchemaValues::branches(const Schemas& schemas) {
  if (const auto known = branches_.find(schemas); known != branches_.end()) return known->second;
  std::vector<Branch> found = branches_of(schemas);
  for (Branch& branch : found) {
    if (!heeds_exclusions_) branch.exclusions.clear();
  }
  return branches_[schemas] = std::move(found);
}

bool SchemaValues::matches(const Json& value, const Schemas& schemas, Reading reading) {
  return std::ranges::any_of(branches(schemas),
                             [&](const Branch& branch) { return fits(value, branch, reading); });
}

bool SchemaValues::fits(const Json& value, const Branch& branch, Reading reading) {
  if ((type_of(value) & branch.types) == 0) return false;
  const std::string text = branch.values() == nullptr ? "" : canonical_text(value);
  for (const Schema* part : branch.parts) {
    if (part->values && !std::ranges::binary_search(part->sorted_values, text)) return false;
  }
  if (value.is_string() && !strings(branch, reading).has(value.get_ref<const std::string&>())) return false;
  if (value.is_number() && !numbers(branch).has(numeral_of(value))) return false;
  if (value.is_array() && !fits_array(value, branch, reading)) return false;
  if (value.is_object() && !fits_object(value, branch, reading)) return false;
  return std::ranges::none_of(branch.exclusions, [&](const Branch::Exclusion& exclusion) {
    return matches(value, {exclusion.schema}, opposite(reading));
  });
}

bool SchemaValues::fits_array(const Json& array, const Branch& branch, Reading reading) {
  std::set<std::string> distinct;
  for (std::size_t index = 0; index < array.size(); ++index) {
    if (!matches(array[index], branch.for_item(index), reading)) return false;
    distinct.insert(canonical_text(array[index]));
  }
  if (distinct.size() < array.size() && branch.part_with(&Schema::has_unique_items) != nullptr) return false;
  return branch.counts(&Schema::item_count).has(array.size());
}

bool SchemaValues::fits_object(const Json& object, const Branch& branch, Reading reading) {
  for (const auto& member : object.items()) {
    if (!matches(member.key(), branch.for_keys(), reading)) return false;
    if (!matches(member.value(), branch.for_member(member.key(), reading), reading)) return false;
  }
  const auto is_there = [&](const std::string& key) { return object.contains(key); };
  return std::ranges::all_of(branch.required_keys(), is_there) &&
         branch.counts(&Schema::property_count).has(object.size());
}

bool SchemaValues::is_surely_empty(const Schemas& schemas, int depth) {
  if (const auto known = emptiness_.find(schemas); known != emptiness_.end()) return known->second;
  if (depth > most_proof_depth) return false;
  const auto is_empty = [&](const Branch& branch) { return is_surely_empty(branch, depth); };
  return emptiness_[schemas] = std::ranges::all_of(branches(schemas), is_empty);
}

bool SchemaValues::is_surely_empty(const Branch& branch, int depth) {
  if (const auto* values = branch.values()) {
    return std::ranges::none_of(*values,
                                [&](const Json* value) { return fits(*value, branch, Reading::possible); });
  }
  if ((branch.types & (null_type | boolean_type)) != 0) return false;
  for (const Types type : {string_type, number_types}) {
    if ((branch.types & type) != 0 && !possible_scalars(branch, type).is_empty()) return false;
  }
  const Counts items = branch.counts(&Schema::item_count);
  bool has_arrays = (branch.types & array_type) != 0 && items.least <= items.most;
  for (std::size_t index = 0; index <= branch.tuple_length() && std::cmp_less(index, items.least); ++index) {
    has_arrays = has_arrays && !is_surely_empty(branch.for_item(index), depth + 1);
  }
  const auto has_no_value = [&](const std::string& key) {
    return is_surely_empty(branch.for_member(key, Reading::possible), depth + 1);
  };
  return !has_arrays &&
         ((branch.types & object_type) == 0 || std::ranges::any_of(branch.required_keys(), has_no_value));
}

template <class Make>
void SchemaValues::narrow(Language& language, const Schema& schema, const char* keyword, const Make& make) {
  try {
    if (const std::optional<Language> other = make()) language = intersection(language, *other);
  } catch (const Unenforceable& error) {
    document_.cannot_enforce(schema, keyword, error.what());
  }
}

const Language& SchemaValues::strings(const Branch& branch, Reading reading) {
  const Counts length = branch.counts(&Schema::length);
  std::string key = fmt::format("strings {} {} {}", reading == Reading::sure, length.least, length.most);
  for (const Schema* part : branch.parts) {
    if (part->pattern != nullptr || !part->format.empty()) {
      key +=
          fmt::format(" {}:{}{}", static_cast<const void*>(part->pattern), part->format.size(), part->format);
    }
  }
  if (const auto known = languages_.find(key); known != languages_.end()) return known->second;

  Language language = runs_of(CharacterSet::all(), 0, length.most);
  for (const Schema* part : branch.parts) {
    if (part->pattern != nullptr)
      narrow(language, *part, "pattern", [&] { return part->pattern->in(reading); });
    // Any string is possible under a format, as a validator need not check it.
    if (part->format.empty() || reading == Reading::possible) continue;
    narrow(language, *part, "format", [&] { return format_language(part->format); });
  }
  for (const Schema* part : branch.parts) {
    if (language.is_empty() || part->length.least <= language.states[0].shortest) continue;
    narrow(language, *part, "minLength", [&] { return runs_of(CharacterSet::all(), part->length.least); });
  }
  return languages_[key] = std::move(language);
}

const Language& SchemaValues::numbers(const Branch& branch) {
  const bool has_fractions = (branch.types & fraction_type) != 0;
  std::string key = fmt::format("numbers {}", has_fractions);
  for (const Schema* part : branch.parts) {
    for (const auto& bound : part->bounds)
      key += fmt::format(" {}:{}", static_cast<int>(bound.first), bound.second);
    if (!part->multiple_of.empty()) key += " " + part->multiple_of;
  }
  if (const auto known = languages_.find(key); known != languages_.end()) return known->second;

  Language language = has_fractions ? all_numerals() : multiples_of("1");
  for (const Schema* part : branch.parts) {
    for (const auto& bound : part->bounds) {
      narrow(language, *part, bound_keywords.at(static_cast<int>(bound.first)),
             [&] { return numerals(bound.first, bound.second); });
    }
    if (!part->multiple_of.empty()) {
      narrow(language, *part, "multipleOf", [&] { return multiples_of(part->multiple_of); });
    }
  }
  return languages_[key] = std::move(language);
}

Language SchemaValues::possible_scalars(const Branch& branch, Types type) {
  return type == string_type ? strings(branch, Reading::possible) : numbers(branch);
}

Language SchemaValues::without_excluded(Language language, const Branch& branch, Types type) {
  const auto remove = [&](const Branch& rival) {
    if (rival.values() == nullptr) return difference(language, possible_scalars(rival, type));
    Language rest = language;
    std::vector<std::string> texts;
    for (const Json* value : *rival.values()) {
      if ((type_of(*value) & type) == 0 || !fits(*value, rival, Reading::possible)) continue;
      if (value->is_string()) {
        texts.push_back(value->get<std::string>());
      } else {  // It has many numerals: 1, 1.0, 1.00 and so on.
        rest = difference(rest, intersection(numerals(Comparison::at_least, numeral_of(*value)),
                                             numerals(Comparison::at_most, numeral_of(*value))));
      }
    }
    return difference(rest, just(texts));
  };
  for (const Branch::Exclusion& exclusion : branch.exclusions) {
    try {
      for (const Branch& rival : branches({exclusion.schema})) {
        if ((rival.types & type) != 0) language = remove(rival);
      }
    } catch (const Unenforceable& error) {
      document_.cannot_enforce(*exclusion.owner, exclusion.keyword(), error.what());
    }
  }
  return language;
}

}  // namespace baton::model::grammar
