// One flag or variable of a launch command, and what became of it.
#pragma once

#include <cstdint>

#include "actors/cli/import/words.hpp"

namespace baton::sglang {

struct Setting {
  enum class Kind { flag, variable, stray };

  Kind kind = Kind::flag;
  std::string name;  // In full, such as "--tp-size".
  std::string written;
  Words values;
  Place place;

  // The setting is listed at the end of the config, unless it is taken and has no remark.
  bool is_taken = false;
  std::string remark;

  // The setting's value, even if that has unknowns. Throws if there is no value.
  const Word& word(std::size_t index = 0) const;
  // Each of these throws if the value is missing, is of another type, or is not in the pasted text.
  std::string text(std::size_t index = 0) const;
  double number(std::size_t index = 0) const;  // With SGLang's suffixes, as in 512k or 1Mi.
  std::int64_t whole(std::size_t index = 0) const;
  bool is_true() const;  // As SGLang reads a variable.

  // The nearest number to `value` that baton accepts. A change leaves a remark.
  std::int64_t clamp(std::int64_t value, std::int64_t least, std::int64_t most);

  bool may_be_secret() const;
  // As it was written, but without a value that may be a secret.
  std::string shown() const;
  [[noreturn]] void fail(const std::string& problem) const;
};

}  // namespace baton::sglang
