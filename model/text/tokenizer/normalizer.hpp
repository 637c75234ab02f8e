// The first stage of tokenizing: rewrites text into the form that the vocabulary was trained on.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace baton::model {

struct Nfc {
  std::string apply(std::string_view text) const;
};

struct Prepend {
  std::string prefix;

  std::string apply(std::string_view text) const;
};

struct Replace {
  std::string from;  // Not empty.
  std::string to;

  std::string apply(std::string_view text) const;
};

using Normalizer = std::vector<std::variant<Nfc, Prepend, Replace>>;

// The text must be valid UTF-8.
std::string normalize(const Normalizer& normalizer, std::string_view text);

}  // namespace baton::model
