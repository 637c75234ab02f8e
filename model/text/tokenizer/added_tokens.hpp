// Finds the tokens that are matched whole before any other stage sees the text, such as <|im_start|>.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/sampling/token.hpp"

namespace baton::model {

struct AddedToken {
  Token id = 0;
  std::string content;
  bool single_word = false;  // Not matched next to a letter or digit.
  bool lstrip = false;       // Swallows the white space before it.
  bool rstrip = false;       // Swallows the white space after it.
  bool normalized = false;   // Matched after normalizing, not before.
  bool special = false;      // Left out of decoded text.
};

class AddedTokenMatcher {
 public:
  // Plain text, which may be empty, and the token that follows it. The last segment has no token.
  struct Segment {
    std::string_view text;
    std::optional<Token> token;
  };

  void add(AddedToken token);

  // The leftmost match wins, and then the longest. The text must be valid UTF-8.
  std::vector<Segment> split(std::string_view text) const;

 private:
  struct Node {
    std::map<char, std::size_t> children;
    std::optional<AddedToken> token;
  };

  const AddedToken* longest_at_start(std::string_view text) const;

  std::vector<Node> trie_{1};
};

}  // namespace baton::model
