#include "actors/front/gateway/http/fields.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "actors/front/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

// A batch may give a list of nulls, which leaves the field unset for every prompt.
bool is_list_of_nulls(const Json& value) {
  return value.is_array() && !value.empty() &&
         std::all_of(value.begin(), value.end(), [](const Json& item) { return item.is_null(); });
}

}  // namespace

Fields::Fields(const Json& object, std::string path) : object_(object), path_(std::move(path)) {
  if (object_.is_object()) return;
  if (path_.empty()) throw ApiError(400, "invalid_json", "The body must be a JSON object.");
  throw invalid_field(path_, "must be an object");
}

const Json* Fields::find(const std::string& key) const {
  const auto found = object_.find(key);
  return found == object_.end() || found->is_null() ? nullptr : &*found;
}

std::optional<bool> Fields::boolean(const std::string& key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_boolean()) throw invalid_field(path_of(key), "must be true or false");
  return value->get<bool>();
}

std::optional<int> Fields::integer(const std::string& key, int lowest, int highest) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (const auto whole = as_integer(*value, lowest, highest)) return whole;
  throw invalid_field(path_of(key), fmt::format("must be an integer from {} to {}", lowest, highest));
}

std::optional<float> Fields::number(const std::string& key, float lowest, float highest) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number() || value->get<double>() < lowest || value->get<double>() > highest) {
    throw invalid_field(path_of(key), fmt::format("must be a number from {} to {}", lowest, highest));
  }
  return value->get<float>();
}

std::optional<std::string_view> Fields::text(const std::string& key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) throw invalid_field(path_of(key), "must be a string");
  return value->get_ref<const std::string&>();
}

std::string_view Fields::required_text(const std::string& key) const {
  if (const auto value = text(key)) return *value;
  throw invalid_field(path_of(key), "is required");
}

std::optional<Fields> Fields::object(const std::string& key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  return Fields(*value, path_of(key));
}

Fields Fields::required_object(const std::string& key) const {
  if (const auto fields = object(key)) return *fields;
  throw invalid_field(path_of(key), "is required");
}

const Json* Fields::list(const std::string& key, std::size_t most_items) const {
  const Json* value = find(key);
  if (value == nullptr || (value->is_array() && value->size() <= most_items)) return value;
  if (most_items == SIZE_MAX) throw invalid_field(path_of(key), "must be a list");
  throw invalid_field(path_of(key), fmt::format("must be a list of at most {} items", most_items));
}

std::vector<Fields> Fields::objects(const std::string& key, std::size_t most_items) const {
  const Json* items = list(key, most_items);
  if (items == nullptr) return {};
  std::vector<Fields> fields;
  for (const Json& item : *items) {
    fields.emplace_back(item, fmt::format("{}[{}]", path_of(key), fields.size()));
  }
  return fields;
}

std::string Fields::path_of(const std::string& key) const {
  return path_.empty() ? key : path_ + "." + key;
}

void refuse_unless_neutral(const Json& table, const Fields& fields) {
  for (const auto& [field, neutral] : table.get_ref<const Json::object_t&>()) {
    const Json* value = fields.find(field);
    if (value == nullptr || is_list_of_nulls(*value)) continue;
    if (std::find(neutral.begin(), neutral.end(), *value) != neutral.end()) continue;
    throw unsupported_field(
        fields.path_of(field),
        neutral.empty() ? "leave it out" : "leave it out, or set it to " + neutral.front().dump());
  }
}

std::optional<int> as_integer(const Json& value, int lowest, int highest) {
  if (!value.is_number()) return std::nullopt;
  const auto number = value.get<double>();  // Exact over the whole range of int.
  if (number < lowest || number > highest || number != std::floor(number)) return std::nullopt;
  return static_cast<int>(number);
}

}  // namespace baton::http
