// The alphabet of byte-level BPE, which spells each byte as one printable character.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace baton::model {

std::string to_byte_alphabet(std::string_view bytes);

// Nothing for a character outside the alphabet.
std::optional<char> byte_of_letter(char32_t letter);

// A spelling with any character outside the alphabet, as added tokens may have, stands for itself.
std::string from_byte_alphabet(std::string_view spelling);

}  // namespace baton::model
