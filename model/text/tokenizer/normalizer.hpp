// The first stage of tokenizing: rewrites text into the form that the vocabulary was trained on.
//
// A step takes valid UTF-8 and an empty `storage`. It gives a view of the text if it changes nothing, and
// otherwise a view of `storage`.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "model/text/tokenizer/nfc.hpp"
#include "model/text/tokenizer/pace.hpp"

namespace baton::model {

struct Prepend {
  std::string prefix;

  std::string_view apply(std::string_view text, std::string& storage, Pace& pace) const;
};

struct Replace {
  std::string from;  // Not empty.
  std::string to;

  std::string_view apply(std::string_view text, std::string& storage, Pace& pace) const;
};

using Normalizer = std::vector<std::variant<Nfc, Prepend, Replace>>;

std::string_view normalize(const Normalizer& normalizer, std::string_view text, std::string& storage,
                           Pace& pace);

}  // namespace baton::model
