// Makes a text valid UTF-8 before the tokenizer's stages see it, as `valid_utf8` does, but at a pace.
#pragma once

#include <string>
#include <string_view>

#include "model/text/tokenizer/pace.hpp"

namespace baton::model {

// Gives `bytes` itself if it is valid, and otherwise a view of `storage`, which must be empty.
std::string_view repair_utf8(std::string_view bytes, std::string& storage, Pace& pace);

}  // namespace baton::model
