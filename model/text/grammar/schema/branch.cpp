#include "model/text/grammar/schema/branch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "model/text/grammar/schema/errors.hpp"

namespace baton::model::grammar {
namespace {

using Branches = std::vector<Branch>;

constexpr std::size_t most_branches = 10'000;

void check_branches(const Branches& branches) {
  if (branches.size() <= most_branches) return;
  throw Unenforceable(
      fmt::format("a schema's anyOf and oneOf make more than {} combinations", most_branches));
}

Branches combinations(const Branches& lefts, const Branches& rights) {
  Branches all;
  for (const Branch& left : lefts) {
    for (const Branch& right : rights) {
      if ((left.types & right.types) == 0) continue;
      Branch& both = all.emplace_back(
          Branch{left.types & right.types, joined(left.parts, right.parts), left.exclusions});
      both.exclusions.insert(both.exclusions.end(), right.exclusions.begin(), right.exclusions.end());
    }
    check_branches(all);
  }
  return all;
}

// `outer` are the schemas that led here with no array or object between.
Branches expand(const Schema& schema, Schemas outer) {
  if (std::ranges::count(outer, &schema) > 0) {
    throw GrammarError(fmt::format("the schema at {} refers to itself with no value between", schema.path));
  }
  outer.push_back(&schema);
  if (schema.types == 0) return {};
  Branches branches{{.types = schema.types, .parts = {&schema}}};
  if (schema.negated != nullptr) {
    expand(*schema.negated, outer);  // Only to check for circular references.
    branches[0].exclusions.push_back({schema.negated, &schema});
  }
  for (const Schema* part : schema.all_of) branches = combinations(branches, expand(*part, outer));
  for (const Schemas* options : {&schema.any_of, &schema.one_of}) {
    Branches either;
    for (const Schema* option : *options) {
      for (Branch& branch : expand(*option, outer)) {
        for (std::size_t rival = 0; options == &schema.one_of && rival < options->size(); ++rival) {
          if (schema.one_of[rival] != option) branch.exclusions.push_back({schema.one_of[rival], &schema});
        }
        either.push_back(std::move(branch));
      }
      check_branches(either);
    }
    if (!options->empty()) branches = combinations(branches, either);
  }
  return branches;
}

}  // namespace

Types Branch::intended_types() const {
  Types intended = 0;
  for (const Schema* part : parts) {
    if (part->lists_properties || part->other_properties != nullptr || !part->required.empty())
      intended |= object_type;
    if (!part->prefix_items.empty() || part->other_items != nullptr) intended |= array_type;
  }
  return types == all_types && intended != 0 && values() == nullptr ? intended : types;
}

const std::vector<const Json*>* Branch::values() const {
  const Schema* part = part_with(&Schema::values);
  return part == nullptr ? nullptr : &*part->values;
}

Counts Branch::counts(Counts Schema::*keyword) const {
  Counts all;
  for (const Schema* part : parts) {
    all = {std::max(all.least, (part->*keyword).least), std::min(all.most, (part->*keyword).most)};
  }
  return all;
}

std::vector<std::string> Branch::named_keys() const {
  std::vector<std::string> keys;
  std::set<std::string> seen;
  for (const Schema* part : parts) {
    for (const auto& property : part->properties) {
      if (seen.insert(property.first).second) keys.push_back(property.first);
    }
  }
  for (const std::string& key : required_keys()) {
    if (seen.insert(key).second) keys.push_back(key);
  }
  return keys;
}

std::vector<std::string> Branch::required_keys() const {
  std::vector<std::string> keys;
  for (const Schema* part : parts) keys.insert(keys.end(), part->required.begin(), part->required.end());
  return keys;
}

std::size_t Branch::tuple_length() const {
  std::size_t length = 0;
  for (const Schema* part : parts) length = std::max(length, part->prefix_items.size());
  return length;
}

Schemas Branch::for_item(std::size_t index) const {
  Schemas schemas;
  for (const Schema* part : parts) {
    const Schema* item = index < part->prefix_items.size() ? part->prefix_items[index] : part->other_items;
    if (item != nullptr) schemas.push_back(item);
  }
  return schemas;
}

Schemas Branch::for_member(const std::string& key, Reading reading) const {
  Schemas schemas;
  for (const Schema* part : parts) {
    bool is_described = false;
    for (const auto& [name, schema] : part->properties) {
      if (name != key) continue;
      schemas.push_back(schema);
      is_described = true;
    }
    for (const auto& [pattern, schema] : part->pattern_properties) {
      if (pattern->in(opposite(reading)).has(key)) schemas.push_back(schema);
      is_described = is_described || pattern->in(reading).has(key);
    }
    if (!is_described && part->other_properties != nullptr) schemas.push_back(part->other_properties);
  }
  return schemas;
}

Schemas Branch::for_keys() const {
  Schemas schemas;
  for (const Schema* part : parts) {
    if (part->property_names != nullptr) schemas.push_back(part->property_names);
  }
  return schemas;
}

std::vector<Branch> branches_of(const Schemas& schemas) {
  Branches branches(1);
  for (const Schema* schema : schemas) branches = combinations(branches, expand(*schema, {}));
  return branches;
}

Schemas joined(Schemas first, const Schemas& second) {
  for (const Schema* schema : second) {
    if (std::ranges::count(first, schema) == 0) first.push_back(schema);
  }
  return first;
}

}  // namespace baton::model::grammar
