// A shell's variables and arrays.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "actors/cli/import/words.hpp"

namespace baton::sglang {

// As in bash, a plain variable is an array whose one key is "0".
struct Variable {
  Words keys;
  Words values;
  bool is_array = false;
  bool has_text_keys = false;  // After `declare -A`.

  static Variable array_of(std::span<const Word> values);
  const Word* find(const Word& key) const;
  Word& at(const Word& key);  // Adds it if it is missing.
  void append(const Word& value);
};

class Variables {
 public:
  // Assigns `word` if it is NAME=VALUE or NAME+=VALUE. Otherwise does nothing, and returns false.
  bool assign(const Word& word);
  void set(const std::string& name, const Word& value) { values_[name].at("0") = value; }
  void unset(const std::string& name) { values_.erase(name); }
  Variable& at(const std::string& name) { return values_[name]; }

  // Returns the variable, or null if it is not set. The variable then counts as used by the script, in every
  // copy of this object.
  const Variable* use(const std::string& name) const;
  // Like use(), for $NAME. Returns an unknown if the variable is not set.
  Word value_of(const std::string& name) const;
  bool was_used(const std::string& name) const { return used_->contains(name); }

  const std::map<std::string, Variable>& all() const { return values_; }
  std::size_t bytes() const;

 private:
  std::map<std::string, Variable> values_;
  std::shared_ptr<std::set<std::string>> used_ = std::make_shared<std::set<std::string>>();
};

}  // namespace baton::sglang
