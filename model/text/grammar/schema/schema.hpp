// A JSON schema, checked and with its references resolved. It reads drafts 4 to 2020-12.
#pragma once

#include <deque>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "model/text/grammar/schema/numbers.hpp"
#include "model/text/grammar/schema/regex.hpp"

namespace baton::model::grammar {

// Ordered, since an object's members are written in the order of its schema.
using Json = nlohmann::ordered_json;

// A set of these bits.
using Types = unsigned;
inline constexpr Types null_type = 1;
inline constexpr Types boolean_type = 2;
inline constexpr Types integer_type = 4;
inline constexpr Types fraction_type = 8;  // A number that is not an integer.
inline constexpr Types string_type = 16;
inline constexpr Types array_type = 32;
inline constexpr Types object_type = 64;
inline constexpr Types number_types = integer_type | fraction_type;
inline constexpr Types all_types = 127;

Types type_of(const Json& value);
// A number in full, with no exponent.
std::string numeral_of(const Json& number);
// The same for any two values that JSON Schema takes as equal, such as 1 and 1.0.
std::string canonical_text(const Json& value);

struct Counts {
  int least = 0;
  int most = unbounded;

  bool has(std::size_t count) const {
    return std::cmp_less_equal(least, count) && std::cmp_less_equal(count, most);
  }
};

struct Pattern {
  std::string text;
  Language sure;
  mutable std::optional<Language> possible;  // Seldom needed, so made on demand.

  const Language& in(Reading reading) const;
};

struct Schema;
using Schemas = std::vector<const Schema*>;

struct Schema {
  std::string path;  // Such as "#/properties/id".
  std::vector<std::string_view> keywords;
  Types types = all_types;
  std::optional<std::vector<const Json*>> values;  // From `enum` and `const`.
  std::vector<std::string> sorted_values;          // Their canonical texts.

  Schemas all_of;  // And the target of `$ref`.
  Schemas any_of;
  Schemas one_of;
  const Schema* negated = nullptr;

  const Pattern* pattern = nullptr;
  std::string format;
  Counts length;

  std::vector<std::pair<Comparison, std::string>> bounds;
  std::string multiple_of;

  Schemas prefix_items;
  const Schema* other_items = nullptr;
  Counts item_count;
  bool has_unique_items = false;

  bool lists_properties = false;
  std::vector<std::pair<std::string, const Schema*>> properties;
  std::vector<std::pair<const Pattern*, const Schema*>> pattern_properties;
  const Schema* other_properties = nullptr;
  const Schema* property_names = nullptr;
  std::vector<std::string> required;
  Counts property_count;
  // OpenAPI's discriminator. Pydantic needs this key in the value even where the key has a default, and so is
  // not in `required`.
  std::string tag;
};

// What to do about a keyword that cannot be enforced, and about one that is invalid.
enum class Strictness : std::uint8_t { refuse_both, refuse_invalid, ignore_both };

class SchemaDocument {
 public:
  // `json` must outlive the document. `field` is where the request has the schema. Throws GrammarError.
  SchemaDocument(const Json& json, Strictness strictness, std::string field);

  const Schema& root() const { return schemas_.front(); }
  bool is_strict() const { return strictness_ == Strictness::refuse_both; }

  // Throws if the schema is strict. Otherwise the caller goes on without the keyword.
  void cannot_enforce(const Schema& schema, std::string_view keyword, std::string_view cause) const;

 private:
  class Reader;

  Strictness strictness_;
  std::string field_;
  std::deque<Schema> schemas_;
  std::map<std::string, Pattern> patterns_;
};

}  // namespace baton::model::grammar
