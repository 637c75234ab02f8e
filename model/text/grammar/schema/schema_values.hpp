// Which values a schema allows: a validator for the values of enums, and the languages of strings and
// numbers.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/text/grammar/schema/branch.hpp"

namespace baton::model::grammar {

// A list of schemas stands for a value that must match them all. Results are cached.
class SchemaValues {
 public:
  // Without `heeds_exclusions`, oneOf acts as anyOf and `not` is passed over.
  SchemaValues(const SchemaDocument& document, bool heeds_exclusions)
      : document_(document), heeds_exclusions_(heeds_exclusions) {}

  const SchemaDocument& document() const { return document_; }
  const std::vector<Branch>& branches(const Schemas& schemas);

  bool matches(const Json& value, const Schemas& schemas, Reading reading);
  bool fits(const Json& value, const Branch& branch, Reading reading);

  // True only if no validator accepts any value. False may also mean that we cannot tell.
  bool is_surely_empty(const Schemas& schemas, int depth = 0);

  // These two leave out the branch's `enum` and exclusions.
  const Language& strings(const Branch& branch, Reading reading);
  const Language& numbers(const Branch& branch);

  // The strings or numerals of `language` that surely match none of the branch's exclusions.
  Language without_excluded(Language language, const Branch& branch, Types type);

 private:
  bool fits_array(const Json& array, const Branch& branch, Reading reading);
  bool fits_object(const Json& object, const Branch& branch, Reading reading);
  bool is_surely_empty(const Branch& branch, int depth);
  Language possible_scalars(const Branch& branch, Types type);

  // Narrows `language` to what `make` returns, unless the DFA would be too large.
  template <class Make>
  void narrow(Language& language, const Schema& schema, const char* keyword, const Make& make);

  const SchemaDocument& document_;
  bool heeds_exclusions_;
  std::map<Schemas, std::vector<Branch>> branches_;
  std::map<Schemas, bool> emptiness_;
  // Keyed by the keywords that they come from, since many schemas have the same ones.
  std::map<std::string, Language> languages_;
};

}  // namespace baton::model::grammar
