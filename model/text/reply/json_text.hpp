// Scans and escapes JSON that is passed on as text while it streams, and so cannot wait for a parser.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "model/text/json_types.hpp"
#include "model/text/reply/unread_text.hpp"

namespace baton::model {

// Finds the end of one value by its quotes and brackets, without checking the rest. Outside a string, the
// first character of a marker ends it too, so a missing bracket does not swallow the calls that follow.
class JsonScanner {
 public:
  // The next part of the value.
  std::string_view take(UnreadText& text);
  bool has_ended() const { return has_ended_; }

 private:
  bool ends_before(char next) const;
  void advance(char next);

  std::size_t depth_ = 0;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
  bool has_ended_ = false;
};

// Escapes text for use between the quotes of a JSON string. The text may be given in pieces.
std::string json_escaped(std::string_view text);
std::string json_quoted(std::string_view text);
// Nothing if this is not a JSON string.
std::optional<std::string> json_unquoted(std::string_view spelling);

// JSON's spelling of True, False or None, and any other word as it is. Some templates show the model its
// earlier arguments as Python prints them.
std::string_view python_word_as_json(std::string_view word);

// The type of the value that the whole text spells, or 0 if it is not JSON. It goes by JSON's grammar alone,
// as a model's grammar does, and so takes the huge numbers and lone surrogates that nlohmann-json refuses.
JsonTypes json_type_of(std::string_view text);

}  // namespace baton::model
