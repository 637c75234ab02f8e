// The normalizer's step for Unicode's Normalization Form C, in linear time even on a long run of marks.
#pragma once

#include <string>
#include <string_view>

#include "model/text/tokenizer/pace.hpp"

namespace baton::model {

struct Nfc {
  std::string_view apply(std::string_view text, std::string& storage, Pace& pace) const;
};

}  // namespace baton::model
