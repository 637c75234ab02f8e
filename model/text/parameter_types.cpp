#include "model/text/parameter_types.hpp"

#include <cstdint>
#include <nlohmann/json.hpp>

#include "model/text/model_folder.hpp"

namespace baton::model {
namespace {

using nlohmann::json;

// References can make a small schema deep, or exponentially large.
constexpr int max_schema_depth = 64;
constexpr std::int64_t work_per_schema_byte = 16;

JsonTypes types_named(const json& name) {
  if (name == "string") return json_text;
  if (name == "integer") return json_integer;
  if (name == "number") return json_integer | json_fraction;
  if (name == "boolean") return json_boolean;
  if (name == "null") return json_null;
  if (name == "array") return json_array;
  return name == "object" ? json_object : json_any;
}

JsonTypes types_like(const json& value) {
  return types_named(value.type_name());
}

// What a schema says of a value, and if that is an object, of its members.
struct Shape {
  JsonTypes types = json_any;
  ParameterTypes members;
};

class ShapeFinder {
 public:
  ShapeFinder(const json& root, std::int64_t work) : root_(root), work_left_(work) {}

  Shape shape_of(const json& schema, bool with_members, int depth) {
    if (schema == false) return {0, {.others = 0}};
    if (!schema.is_object() || depth > max_schema_depth || --work_left_ < 0) return {};
    Shape shape{own_types(schema), with_members ? own_members(schema, depth) : ParameterTypes()};
    const auto part = [&](const json& inner) { return shape_of(inner, with_members, depth + 1); };
    if (const json* target = resolve(member(schema, "$ref"))) merge(shape, part(*target), std::bit_and());
    for (const json& each : member(schema, "allOf")) merge(shape, part(each), std::bit_and());
    for (const char* keyword : {"anyOf", "oneOf"}) {
      if (member(schema, keyword).empty()) continue;
      Shape either = part(false);
      for (const json& each : member(schema, keyword)) merge(either, part(each), std::bit_or());
      merge(shape, either, std::bit_and());
    }
    return shape;
  }

 private:
  // A value that is no array iterates over itself, and null over nothing.
  JsonTypes union_of(const json& items, JsonTypes (*types_of)(const json&)) {
    work_left_ -= std::ssize(items);
    JsonTypes types = items.empty() ? json_any : 0;
    for (const json& item : items) types |= types_of(item);
    return types;
  }

  JsonTypes own_types(const json& schema) {
    return union_of(member(schema, "type"), types_named) & union_of(member(schema, "enum"), types_like) &
           (schema.contains("const") ? types_like(schema["const"]) : json_any);
  }

  ParameterTypes own_members(const json& schema, int depth) {
    const auto types_of = [&](const json& inner) { return shape_of(inner, false, depth + 1).types; };
    ParameterTypes members{.others = types_of(member(schema, "additionalProperties"))};
    for (const json& each : member(schema, "patternProperties")) members.others |= types_of(each);
    for (const auto& property : member(schema, "properties").items()) {
      members.named[property.key()] = types_of(property.value());
    }
    return members;
  }

  const json* resolve(const json& reference) const {
    if (!reference.is_string()) return nullptr;
    const auto& text = reference.get_ref<const std::string&>();
    try {
      return text.starts_with('#') ? &root_.at(json::json_pointer(text.substr(1))) : nullptr;
    } catch (const json::exception&) {
      return nullptr;
    }
  }

  template <typename Join>
  void merge(Shape& shape, const Shape& other, Join join) {
    ParameterTypes& members = shape.members;
    work_left_ -= std::ssize(members.named) + std::ssize(other.members.named);
    if (work_left_ < 0) {
      shape = {};
      return;
    }
    for (const auto& entry : other.members.named) members.named.try_emplace(entry.first, members.others);
    for (auto& [name, types] : members.named) types = join(types, other.members.of(name));
    members.others = join(members.others, other.members.others);
    shape.types = join(shape.types, other.types);
  }

  const json& root_;
  std::int64_t work_left_;
};

}  // namespace

ParameterTypes find_parameter_types(const std::string& schema) {
  const json root = json::parse(schema, nullptr, /*allow_exceptions=*/false);
  return ShapeFinder(root, work_per_schema_byte * std::ssize(schema)).shape_of(root, true, 0).members;
}

}  // namespace baton::model
