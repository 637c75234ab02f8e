#include "model/spec/config_section.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace baton::model {

using nlohmann::json;

const json* Section::find(const char* key) const {
  if (read_keys_ != nullptr) read_keys_->insert(key);
  const auto found = object_.find(key);
  return found == object_.end() || found->is_null() ? nullptr : &*found;
}

void Section::refuse(const char* key, std::string_view why) const {
  const json* value = find(key);
  if (value == nullptr && object_.contains(key))
    throw std::runtime_error(fmt::format("{}{} is null: {}", prefix_, key, why));
  if (value == nullptr) throw std::runtime_error(fmt::format("{}{} is missing", prefix_, key));
  throw std::runtime_error(fmt::format("{}{} is {:.200}: {}", prefix_, key, value->dump(), why));
}

Section Section::section(const char* key) const {
  if (find(key) == nullptr || !find(key)->is_object()) refuse(key, "expected an object");
  return {*find(key), fmt::format("{}{}.", prefix_, key), read_keys_};
}

int Section::whole(const char* key, int least, int most, std::optional<int> fallback) const {
  const json* value = find(key);
  if (value == nullptr && fallback && *fallback >= least && *fallback <= most) return *fallback;
  if (value == nullptr || !value->is_number_integer() || value->get<double>() < least ||
      value->get<double>() > most) {
    refuse(key, least == most ? fmt::format("only {} is supported", least)
                              : fmt::format("expected a whole number from {} to {}", least, most));
  }
  return value->get<int>();
}

double Section::number(const char* key, double fallback) const {
  const json* value = find(key);
  if (value != nullptr && !value->is_number()) refuse(key, "expected a number");
  return value != nullptr ? value->get<double>() : fallback;
}

double Section::positive(const char* key, std::optional<double> fallback) const {
  const json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value == nullptr || !value->is_number() || value->get<double>() <= 0)
    refuse(key, "expected a positive number");
  return value->get<double>();
}

bool Section::flag(const char* key, bool fallback) const {
  const json* value = find(key);
  if (value != nullptr ? !value->is_boolean() : fallback && object_.contains(key))
    refuse(key, "expected true or false");
  return value != nullptr ? value->get<bool>() : fallback;
}

std::string Section::text(const char* key, const char* fallback) const {
  const json* value = find(key);
  if (value != nullptr && !value->is_string()) refuse(key, "expected a string");
  return value != nullptr ? value->get<std::string>() : fallback;
}

std::string Section::word(const char* key, std::initializer_list<const char*> choices) const {
  std::string chosen = text(key, *choices.begin());
  if (std::find(choices.begin(), choices.end(), chosen) == choices.end()) {
    refuse(key, fmt::format("only {} is supported", fmt::join(choices, " or ")));
  }
  return chosen;
}

std::vector<int> Section::for_layers(const char* key, int layers,
                                     std::initializer_list<const char*> choices) const {
  const json* list = find(key);
  if (list == nullptr) return {};
  if (!list->is_array() || std::ssize(*list) < layers)
    refuse(key, fmt::format("expected a list of {} names", layers));
  std::vector<int> indices;
  for (int layer = 0; layer < layers; ++layer) {
    const json& name = (*list)[layer];
    const auto* choice = std::ranges::find_if(choices, [&](const char* each) { return name == each; });
    if (choice == choices.end())
      refuse(key,
             fmt::format("{:.50} is not supported; expected {}", name.dump(), fmt::join(choices, " or ")));
    indices.push_back(static_cast<int>(choice - choices.begin()));
  }
  return indices;
}

void Section::refuse_if_set(const char* key) const {
  if (find(key) != nullptr && !find(key)->empty()) refuse(key, "not supported");
}

}  // namespace baton::model
