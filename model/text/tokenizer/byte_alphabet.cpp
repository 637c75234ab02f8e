#include "model/text/tokenizer/byte_alphabet.hpp"

#include <array>
#include <cstdint>
#include <unordered_map>

#include "model/text/utf8.hpp"

namespace baton::model {
namespace {

struct Alphabet {
  std::array<std::string, 256> letters;
  std::unordered_map<char32_t, char> bytes;
};

// A byte that Latin-1 prints is its own letter. The others take U+0100 and onwards, in order.
Alphabet make_alphabet() {
  Alphabet made;
  char32_t next_spare = 0x100;
  for (char32_t byte = 0; byte < made.letters.size(); ++byte) {
    const bool prints = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const char32_t letter = prints ? byte : next_spare++;
    made.letters[byte] = to_utf8(letter);
    made.bytes[letter] = static_cast<char>(byte);
  }
  return made;
}

const Alphabet& alphabet() {
  static const Alphabet instance = make_alphabet();
  return instance;
}

}  // namespace

std::string to_byte_alphabet(std::string_view bytes) {
  const auto& letters = alphabet().letters;
  std::string spelling;
  for (const char byte : bytes) spelling += letters[static_cast<std::uint8_t>(byte)];
  return spelling;
}

std::string from_byte_alphabet(std::string_view spelling) {
  const auto& known = alphabet().bytes;
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty(); rest.remove_prefix(first_character(rest).size())) {
    const auto found = known.find(first_code_point(rest));
    if (found == known.end()) return std::string(spelling);
    bytes += found->second;
  }
  return bytes;
}

}  // namespace baton::model
