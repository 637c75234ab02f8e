// The two ways in which a quantization config names modules.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/spec/config_section.hpp"

struct pcre2_real_code_8;

namespace baton::model {

// The strings of a list. There are none if the key is absent.
std::vector<std::string> read_strings(const Section& section, const char* key);

// The module, and then each module that contains it: "a.b.c", "a.b" and "a".
std::vector<std::string> module_and_parents(const std::string& module);

// The exceptions of the `fp8` method and of ModelOpt. An entry is a name or a glob. It covers the module that
// it names and all within that. A name also covers each module whose own name ends in it.
class Exclusions {
 public:
  Exclusions(const Section& section, const char* key);

  bool covers(const std::string& module) const;

 private:
  std::set<std::string, std::less<>> names_;
  std::vector<std::string> globs_;
};

// The `targets` or the `ignore` of compressed-tensors. An entry is a module's name, a class's name, or "re:"
// and a regular expression that matches the start of a name.
class Targets {
 public:
  // `value` is what find() returns for these entries. A later entry replaces an equal earlier one.
  void add(const Section& section, const char* key, int value);

  // As in compressed-tensors, names come first, then expressions in alphabetical order, and then classes.
  std::optional<int> find(const std::string& module, const std::string& class_name) const;

 private:
  struct Expression {
    std::shared_ptr<pcre2_real_code_8> code;
    int value = 0;
    std::string too_slow;  // The error for an expression that backtracks without end.
  };

  std::map<std::string, int> names_;
  std::map<std::string, Expression> expressions_;
};

}  // namespace baton::model
