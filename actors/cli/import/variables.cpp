#include "actors/cli/import/variables.hpp"

#include <algorithm>

namespace baton::sglang {

Variable Variable::array_of(std::span<const Word> values) {
  Variable array{.is_array = true};
  for (const Word& value : values) array.append(value);
  return array;
}

const Word* Variable::find(const Word& key) const {
  const auto found = std::ranges::find(keys, key);
  return found == keys.end() ? nullptr : &values[found - keys.begin()];
}

Word& Variable::at(const Word& key) {
  const auto found = std::ranges::find(keys, key);
  if (found != keys.end()) return values[found - keys.begin()];
  keys.push_back(key);
  return values.emplace_back();
}

void Variable::append(const Word& value) {
  const std::uint64_t last = keys.empty() ? -1 : whole_number(keys.back()).value_or(-1);
  keys.push_back(std::to_string(last + 1));
  values.push_back(value);
}

bool Variables::assign(const Word& word) {
  if (!is_assignment(word)) return false;
  const std::string name(leading_name(word));
  Word& value = values_[name].at("0");
  if (word[name.size()] == '=') value.clear();
  value += word.substr(word.find('=') + 1);
  return true;
}

const Variable* Variables::use(const std::string& name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) return nullptr;
  used_->insert(name);
  return &found->second;
}

Word Variables::value_of(const std::string& name) const {
  const Variable* variable = use(name);
  if (variable == nullptr) return name == "HOME" ? "~" : unknown("$" + name);
  const Word* value = variable->find("0");
  return value != nullptr ? *value : Word();
}

std::size_t Variables::bytes() const {
  std::size_t bytes = 0;
  for (const auto& [name, variable] : values_) {
    bytes += sizeof(variable) + name.size();
    for (const Word& key : variable.keys) bytes += sizeof(key) + key.size();
    for (const Word& value : variable.values) bytes += sizeof(value) + value.size();
  }
  return bytes;
}

}  // namespace baton::sglang
