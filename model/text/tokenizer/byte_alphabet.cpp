#include "model/text/tokenizer/byte_alphabet.hpp"

#include <array>
#include <cstdint>

#include "model/text/utf8.hpp"

namespace baton::model {
namespace {

struct ByteLetters {
  std::array<std::string, 256> letters;
  std::array<std::optional<char>, 0x200> bytes;  // By letter.
};

// A byte that Latin-1 prints is its own letter. The others take U+0100 and onwards, in order.
ByteLetters make_alphabet() {
  ByteLetters made;
  char32_t next_spare = 0x100;
  for (char32_t byte = 0; byte < made.letters.size(); ++byte) {
    const bool prints = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const char32_t letter = prints ? byte : next_spare++;
    made.letters[byte] = to_utf8(letter);
    made.bytes[letter] = static_cast<char>(byte);
  }
  return made;
}

const ByteLetters& alphabet() {
  static const ByteLetters instance = make_alphabet();
  return instance;
}

}  // namespace

std::string to_byte_alphabet(std::string_view bytes) {
  const auto& letters = alphabet().letters;
  std::string spelling;
  for (const char byte : bytes) spelling += letters[static_cast<std::uint8_t>(byte)];
  return spelling;
}

std::optional<char> byte_of_letter(char32_t letter) {
  const auto& known = alphabet().bytes;
  return letter < known.size() ? known[letter] : std::nullopt;
}

std::string from_byte_alphabet(std::string_view spelling) {
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty(); rest.remove_prefix(first_character(rest).size())) {
    const auto byte = byte_of_letter(first_code_point(rest));
    if (!byte) return std::string(spelling);
    bytes += *byte;
  }
  return bytes;
}

}  // namespace baton::model
