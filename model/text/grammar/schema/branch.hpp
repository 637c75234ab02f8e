// Expands a JSON schema's combinators (allOf, anyOf, oneOf and not) into branches. A value is valid if it
// fits one of the schema's branches.
#pragma once

#include <string>
#include <vector>

#include "model/text/grammar/schema/schema.hpp"

namespace baton::model::grammar {

struct Branch {
  // A schema that the value must not match, because of `owner`'s not or oneOf.
  struct Exclusion {
    const Schema* schema;
    const Schema* owner;

    const char* keyword() const { return owner->negated == schema ? "not" : "oneOf"; }
  };

  Types types = all_types;
  Schemas parts;  // The value must meet every part's keywords, apart from the part's combinators.
  std::vector<Exclusion> exclusions;

  // The types that the grammar lets the model write. A schema with `properties` or `items` and no `type` is
  // meant for objects or arrays.
  Types intended_types() const;
  // The values of the first part that has an `enum` or a `const`, or null. Other parts may refuse some of
  // those values.
  const std::vector<const Json*>* values() const;
  Counts counts(Counts Schema::*keyword) const;
  // The first part for which `member` is set, or null.
  template <class Member>
  const Schema* part_with(Member Schema::*member) const {
    for (const Schema* part : parts) {
      if (part->*member != Member()) return part;
    }
    return nullptr;
  }

  // The keys in `properties`, in order, and then the other keys in `required`.
  std::vector<std::string> named_keys() const;
  std::vector<std::string> required_keys() const;
  std::size_t tuple_length() const;

  // The schemas that all apply to an array's item, to a key's value, and to the keys themselves.
  Schemas for_item(std::size_t index) const;
  Schemas for_member(const std::string& key, Reading reading) const;
  Schemas for_keys() const;
};

// The branches of a value that must match all the schemas. Throws GrammarError if there are too many
// branches.
std::vector<Branch> branches_of(const Schemas& schemas);

Schemas joined(Schemas first, const Schemas& second);

}  // namespace baton::model::grammar
