// Guesses which word was meant by one that is misspelt.
#pragma once

#include <optional>
#include <span>
#include <string_view>

namespace baton::config {

// The closest of `choices`, which are in lower case, or nothing if none is close.
std::optional<std::string_view> nearest(std::string_view word, std::span<const std::string_view> choices);

}  // namespace baton::config
