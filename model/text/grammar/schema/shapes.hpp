// Which keys an object gets and how long an array is, so that it matches none of its branch's exclusions.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "model/text/grammar/schema/schema_values.hpp"

namespace baton::model::grammar {

struct ObjectShape {
  std::set<std::string> required;
  std::set<std::string> omitted;
};

// Each function returns nothing if every object, or every array, is excluded. If it finds no shape that
// avoids an exclusion, it reports that exclusion's keyword as one that cannot be enforced.
std::optional<ObjectShape> object_shape(SchemaValues& values, const Branch& branch);
std::optional<Counts> array_shape(SchemaValues& values, const Branch& branch);

}  // namespace baton::model::grammar
