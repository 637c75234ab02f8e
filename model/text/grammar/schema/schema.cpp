#include "model/text/grammar/schema/schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "model/text/grammar/schema/errors.hpp"

namespace baton::model::grammar {
namespace {

constexpr int most_schema_depth = 128;

// Pydantic 2.12's patterns for Decimal(max_digits=...) lack a $, though it takes nothing after the digits.
constexpr std::string_view pydantic_decimal_start = "^(?!^[-+.]*$)";

void expect(bool is_valid, std::string_view shape) {
  if (!is_valid) throw GrammarError(fmt::format("it must be {}", shape));
}

const std::string& text_in(const Json& value) {
  expect(value.is_string(), "a string");
  return value.get_ref<const std::string&>();
}

int count_in(const Json& value) {
  expect(type_of(value) == integer_type && value.get<double>() >= 0, "an integer that is not negative");
  return static_cast<int>(std::min<double>(value.get<double>(), unbounded));
}

Types types_named(const Json& names) {
  static const std::map<std::string, Types> known{
      {"null", null_type},     {"boolean", boolean_type}, {"integer", integer_type}, {"number", number_types},
      {"string", string_type}, {"array", array_type},     {"object", object_type}};
  Types types = 0;
  for (const Json& name : names) {  // A string iterates over itself.
    if (!known.contains(text_in(name))) throw GrammarError(fmt::format("'{}' is no type", text_in(name)));
    types |= known.at(text_in(name));
  }
  expect(types != 0, "a type or a list of types");
  return types;
}

// A double past 2^53 may stand for an integer that was rounded, so the bound moves inward by one double.
std::string bound_in(const Json& value, Comparison comparison) {
  expect(value.is_number(), "a number");
  const auto bound = value.get<double>();
  if (!value.is_number_float() || std::abs(bound) <= 0x1p53) return numeral_of(value);
  const bool is_lower = comparison == Comparison::at_least || comparison == Comparison::more_than;
  return numeral_of(std::nextafter(bound, std::numeric_limits<double>::max() * (is_lower ? 1 : -1)));
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t index = 0; index < text.size(); ++index) {
    unsigned char byte = text[index];
    if (byte == '%' && index + 2 < text.size()) {
      const char* digits = &text[index + 1];
      index = std::from_chars(digits, digits + 2, byte, 16).ptr - text.data() - 1;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

// References inside such a schema start from it.
bool has_own_id(const Json& json) {
  return json.contains("$id") && json["$id"].is_string() && !text_in(json["$id"]).starts_with('#');
}

}  // namespace

class SchemaDocument::Reader {
 public:
  Reader(SchemaDocument& document, const Json& root) : document_(document) {
    schema_at({&root, &root, "#"});
    for (; !unread_.empty(); unread_.pop_front()) read(unread_.front());
  }

 private:
  struct Place {
    const Json* json;
    const Json* base;  // What "#" stands for.
    std::string path;
    int depth = 0;
    Schema* schema = nullptr;
  };

  // The schema is only queued here and read later, so references may be circular.
  const Schema* schema_at(Place place) {
    expect(place.json->is_object() || place.json->is_boolean(), "a schema");
    expect(place.depth <= most_schema_depth, fmt::format("at a depth of at most {}", most_schema_depth));
    Schema*& schema = known_[place.json];
    if (schema != nullptr) return schema;
    place.schema = schema = &document_.schemas_.emplace_back(Schema{.path = place.path});
    if (has_own_id(*place.json)) place.base = place.json;
    unread_.push_back(std::move(place));
    return schema;
  }

  const Place& here() const { return unread_.front(); }
  bool has(const char* keyword) const { return here().json->contains(keyword); }

  const Schema* inner(const Json& json, std::string_view path) {
    return schema_at({&json, here().base, fmt::format("{}/{}", here().path, path), here().depth + 1});
  }

  Schemas inner_list(const Json& list, std::string_view keyword) {
    expect(list.is_array(), "a list of schemas");
    Schemas schemas;
    for (const Json& item : list)
      schemas.push_back(inner(item, fmt::format("{}/{}", keyword, schemas.size())));
    return schemas;
  }

  const Schema* referred_to(const std::string& reference) {
    if (reference != "#" && !reference.starts_with("#/")) {
      throw Unenforceable("only a JSON pointer into this schema is followed");
    }
    try {
      const Json::json_pointer pointer(percent_decoded(reference.substr(1)));
      const Json& base = *here().base;
      Json::json_pointer outer = pointer;
      while (!outer.empty() && !has_own_id(base.at(outer))) outer.pop_back();
      return schema_at({&base.at(pointer), &base.at(outer), reference});
    } catch (const Json::exception&) {
      throw GrammarError(fmt::format("there is nothing at '{}'", reference));
    }
  }

  const Pattern* pattern_of(const std::string& regex) {
    if (!document_.patterns_.contains(regex)) {
      Language sure = regex.starts_with(pydantic_decimal_start) ? full_matches(regex)
                                                                : partial_matches(regex, Reading::sure);
      document_.patterns_.emplace(regex, Pattern{.text = regex, .sure = std::move(sure)});
    }
    return &document_.patterns_.at(regex);
  }

  void read(const Place& place) {
    Schema& schema = *place.schema;
    if (*place.json == false) schema.types = 0;
    if (!place.json->is_object()) return;
    for (const auto& member : place.json->items()) {
      const std::string& keyword = member.key();
      schema.keywords.push_back(keyword);
      try {
        read_general(schema, keyword, member.value());
        read_for_scalars(schema, keyword, member.value());
        read_for_arrays(schema, keyword, member.value());
        read_for_objects(schema, keyword, member.value());
      } catch (const Unenforceable& error) {
        document_.cannot_enforce(schema, keyword, error.what());
      } catch (const GrammarError& error) {
        if (document_.strictness_ == Strictness::ignore_both) continue;
        throw GrammarError(
            fmt::format("a schema's '{}' is invalid: {}, at {}", keyword, error.what(), place.path));
      }
    }
  }

  static void keep_only(Schema& schema, const std::vector<const Json*>& values) {
    std::set<std::string> texts;
    std::vector<const Json*> kept;
    for (const Json* value : values) {
      std::string text = canonical_text(*value);
      if (schema.values && !std::ranges::binary_search(schema.sorted_values, text)) continue;
      if (texts.insert(std::move(text)).second) kept.push_back(value);
    }
    schema.values = std::move(kept);
    schema.sorted_values.assign(texts.begin(), texts.end());
  }

  void read_general(Schema& schema, const std::string& keyword, const Json& value) {
    static const std::set<std::string> lacking{"if",
                                               "contains",
                                               "dependencies",
                                               "$dynamicRef",
                                               "$recursiveRef",
                                               "dependentRequired",
                                               "dependentSchemas"};
    if (lacking.contains(keyword)) throw Unenforceable("no grammar is made for it");
    if (keyword == "type") schema.types = types_named(value);
    if (keyword == "const") keep_only(schema, {&value});
    if (keyword == "enum") {
      expect(value.is_array(), "a list");
      std::vector<const Json*> values;
      for (const Json& item : value) values.push_back(&item);
      keep_only(schema, values);
    }
    if (keyword == "$ref") schema.all_of.push_back(referred_to(text_in(value)));
    if (keyword == "not") schema.negated = inner(value, keyword);
    if (keyword == "allOf" || keyword == "anyOf" || keyword == "oneOf") {
      const Schemas schemas = inner_list(value, keyword);
      expect(!schemas.empty(), "a list that is not empty");
      Schemas& list =
          keyword == "allOf" ? schema.all_of : (keyword == "anyOf" ? schema.any_of : schema.one_of);
      list.insert(list.end(), schemas.begin(), schemas.end());
    }
    // With none of these beside it, it means what additionalProperties or items does.
    const bool has_subschemas = has("$ref") || has("allOf") || has("anyOf") || has("oneOf");
    if (keyword.starts_with("unevaluated") && has_subschemas && value != true) {
      throw Unenforceable("it stands beside $ref, allOf, anyOf or oneOf");
    }
  }

  void read_for_scalars(Schema& schema, const std::string& keyword, const Json& value) {
    const auto add_bound = [&](Comparison comparison) {
      schema.bounds.emplace_back(comparison, bound_in(value, comparison));
    };
    // In draft 4, exclusiveMinimum is a boolean that qualifies minimum.
    const auto is_true = [&](const char* other) { return has(other) && here().json->at(other) == true; };
    if (keyword == "minimum")
      add_bound(is_true("exclusiveMinimum") ? Comparison::more_than : Comparison::at_least);
    if (keyword == "maximum")
      add_bound(is_true("exclusiveMaximum") ? Comparison::less_than : Comparison::at_most);
    if (keyword == "exclusiveMinimum" && !value.is_boolean()) add_bound(Comparison::more_than);
    if (keyword == "exclusiveMaximum" && !value.is_boolean()) add_bound(Comparison::less_than);
    if (keyword == "multipleOf") {
      expect(value.is_number() && value.get<double>() > 0, "a number above 0");
      schema.multiple_of = numeral_of(value);
    }
    if (keyword == "pattern") schema.pattern = pattern_of(text_in(value));
    if (keyword == "format") schema.format = text_in(value);
    if (keyword == "minLength") schema.length.least = count_in(value);
    if (keyword == "maxLength") schema.length.most = count_in(value);
  }

  void read_for_arrays(Schema& schema, const std::string& keyword, const Json& value) {
    // Before draft 2020-12, a tuple is a list in `items`, and `additionalItems` is for the rest.
    const bool is_old_tuple = has("items") && here().json->at("items").is_array();
    const bool has_other_items = has(is_old_tuple ? "additionalItems" : "items");
    if (keyword == (is_old_tuple ? "items" : "prefixItems")) schema.prefix_items = inner_list(value, keyword);
    if (keyword == "prefixItems" && is_old_tuple) throw Unenforceable("'items' is a list too");
    if (keyword == (has_other_items ? (is_old_tuple ? "additionalItems" : "items") : "unevaluatedItems")) {
      schema.other_items = inner(value, keyword);
    }
    if (keyword == "minItems") schema.item_count.least = count_in(value);
    if (keyword == "maxItems") schema.item_count.most = count_in(value);
    if (keyword == "uniqueItems") schema.has_unique_items = value == true;
  }

  void read_for_objects(Schema& schema, const std::string& keyword, const Json& value) {
    if (keyword == "properties" || keyword == "patternProperties") {
      expect(value.is_object(), "an object of schemas");
      schema.lists_properties = true;
      for (const auto& member : value.items()) {
        const Schema* property = inner(member.value(), fmt::format("{}/{}", keyword, member.key()));
        if (keyword == "properties") {
          schema.properties.emplace_back(member.key(), property);
        } else {
          schema.pattern_properties.emplace_back(pattern_of(member.key()), property);
        }
      }
    }
    if (keyword == (has("additionalProperties") ? "additionalProperties" : "unevaluatedProperties")) {
      schema.other_properties = inner(value, keyword);
    }
    if (keyword == "propertyNames") schema.property_names = inner(value, keyword);
    // Draft 3 has a boolean here, which later validators pass over.
    if (keyword == "required" && !value.is_boolean()) {
      expect(value.is_array(), "a list of names");
      for (const Json& name : value) schema.required.push_back(text_in(name));
    }
    if (keyword == "discriminator" && value.contains("propertyName"))
      schema.tag = text_in(value["propertyName"]);
    if (keyword == "minProperties") schema.property_count.least = count_in(value);
    if (keyword == "maxProperties") schema.property_count.most = count_in(value);
  }

  SchemaDocument& document_;
  std::map<const Json*, Schema*> known_;
  std::deque<Place> unread_;  // The first is being read.
};

const Language& Pattern::in(Reading reading) const {
  if (reading == Reading::sure) return sure;
  if (!possible) possible = partial_matches(text, reading);
  return *possible;
}

SchemaDocument::SchemaDocument(const Json& json, Strictness strictness, std::string field)
    : strictness_(strictness), field_(std::move(field)) {
  if (!json.is_object() && !json.is_boolean()) throw GrammarError("a schema must be an object or a boolean");
  const Reader reader(*this, json);
}

void SchemaDocument::cannot_enforce(const Schema& schema, std::string_view keyword,
                                    std::string_view cause) const {
  if (!is_strict()) return;
  throw GrammarError(fmt::format("its '{}' cannot be enforced, as {} (at {})", keyword, cause, schema.path),
                     field_);
}

Types type_of(const Json& value) {
  if (value.is_number())
    return std::floor(value.get<double>()) == value.get<double>() ? integer_type : fraction_type;
  if (value.is_structured()) return value.is_array() ? array_type : object_type;
  if (value.is_string()) return string_type;
  return value.is_null() ? null_type : boolean_type;
}

std::string numeral_of(const Json& number) {
  return number.is_number_float() ? numeral_of(number.get<double>()) : number.dump();
}

std::string canonical_text(const Json& value) {
  if (value.is_number()) return numeral_of(value);
  if (!value.is_structured()) return value.dump();
  std::vector<std::string> parts;
  for (const auto& part : value.items())
    parts.push_back(Json(part.key()).dump() + canonical_text(part.value()));
  std::ranges::sort(parts);
  return fmt::format("{}({})", value.type_name(), fmt::join(parts, ","));
}

}  // namespace baton::model::grammar
