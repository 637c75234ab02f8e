#include "model/text/grammar/schema/shapes.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace baton::model::grammar {
namespace {

bool takes_every_object(const Branch& branch) {
  return std::ranges::all_of(branch.parts, [](const Schema* part) {
    return part->properties.empty() && part->pattern_properties.empty() && part->required.empty() &&
           part->other_properties == nullptr && part->property_names == nullptr &&
           part->property_count.least == 0 && part->property_count.most == unbounded;
  });
}

bool takes_every_array(const Branch& branch) {
  return std::ranges::all_of(branch.parts, [](const Schema* part) {
    return part->prefix_items.empty() && part->other_items == nullptr && !part->has_unique_items &&
           part->item_count.least == 0 && part->item_count.most == unbounded;
  });
}

bool may_have_type(const Branch& branch, Types type) {
  const auto has_type = [&](const Json* value) { return type_of(*value) == type; };
  return (branch.types & type) != 0 &&
         (branch.values() == nullptr || std::ranges::any_of(*branch.values(), has_type));
}

// Tries the ways that cost the model the least freedom first.
bool constrain_object(SchemaValues& values, const Branch& branch, const Branch& rival, ObjectShape& shape) {
  const auto tells_apart = [&](const std::string& key) {
    const Schemas own = branch.for_member(key, Reading::sure);
    return values.is_surely_empty(joined(own, rival.for_member(key, Reading::possible))) &&
           (shape.required.contains(key) || !values.is_surely_empty(own));
  };
  if (std::ranges::any_of(shape.required, tells_apart)) return true;
  const std::vector<std::string> named = branch.named_keys();
  const std::vector<std::string> needed = rival.required_keys();
  for (const std::string& key : needed) {
    if (!shape.omitted.contains(key) && std::ranges::count(named, key) > 0) continue;
    shape.omitted.insert(key);
    return true;
  }
  for (const std::string& key : named) {
    if (!shape.omitted.contains(key) && tells_apart(key)) return shape.required.insert(key).second;
  }
  for (const std::string& key : needed) {
    if (!shape.required.contains(key)) return shape.omitted.insert(key).second;
  }
  return false;
}

bool constrain_array(SchemaValues& values, const Branch& branch, const Branch& rival, Counts& counts) {
  const Counts other = rival.counts(&Schema::item_count);
  if (counts.most < other.least || counts.least > other.most) return true;
  const auto distinct_places = static_cast<int>(std::max(branch.tuple_length(), rival.tuple_length())) + 1;
  for (int index = 0; index < std::min(distinct_places, counts.most); ++index) {
    if (!values.is_surely_empty(joined(branch.for_item(index), rival.for_item(index)))) continue;
    counts.least = std::max(counts.least, index + 1);
    return true;
  }
  if (counts.least < other.least) {
    counts.most = other.least - 1;
  } else if (counts.most > other.most) {
    counts.least = other.most + 1;
  } else {
    return false;
  }
  return true;
}

// False if the branch can have no value of this type.
template <class Constrain>
bool constrain_against_rivals(SchemaValues& values, const Branch& branch, Types type,
                              const Constrain& constrain) {
  for (const Branch::Exclusion& exclusion : branch.exclusions) {
    for (const Branch& rival : values.branches({exclusion.schema})) {
      if (!may_have_type(rival, type) || constrain(rival)) continue;
      const bool takes_all = type == object_type ? takes_every_object(rival) : takes_every_array(rival);
      if (takes_all && rival.values() == nullptr && rival.exclusions.empty()) return false;
      values.document().cannot_enforce(*exclusion.owner, exclusion.keyword(),
                                       "no key, item or length tells the schemas apart");
    }
  }
  return true;
}

}  // namespace

std::optional<ObjectShape> object_shape(SchemaValues& values, const Branch& branch) {
  const std::vector<std::string> required = branch.required_keys();
  ObjectShape shape{.required = {required.begin(), required.end()}};
  for (const Schema* part : branch.parts) {
    if (!part->tag.empty() && std::ranges::count(branch.named_keys(), part->tag) > 0)
      shape.required.insert(part->tag);
  }
  const auto constrain = [&](const Branch& rival) { return constrain_object(values, branch, rival, shape); };
  if (!constrain_against_rivals(values, branch, object_type, constrain)) return std::nullopt;
  return shape;
}

std::optional<Counts> array_shape(SchemaValues& values, const Branch& branch) {
  // A tuple is written whole. More items follow only if a keyword mentions them.
  Counts counts = branch.counts(&Schema::item_count);
  int tuple = 0;
  while (std::cmp_less(tuple, branch.tuple_length()) && !values.is_surely_empty(branch.for_item(tuple)))
    ++tuple;
  counts.least = std::max(counts.least, std::min(tuple, counts.most));
  if (tuple > 0 && branch.part_with(&Schema::other_items) == nullptr) {
    counts.most = std::min(counts.most, counts.least);
  }
  const auto constrain = [&](const Branch& rival) { return constrain_array(values, branch, rival, counts); };
  if (!constrain_against_rivals(values, branch, array_type, constrain) || counts.least > counts.most)
    return std::nullopt;
  return counts;
}

}  // namespace baton::model::grammar
