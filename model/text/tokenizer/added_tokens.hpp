// Finds the tokens that are matched whole before any other stage sees the text, such as <|im_start|>.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/sampling/token.hpp"
#include "model/text/tokenizer/pace.hpp"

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
  // Takes plain text, which may be empty, and the token that follows it. The last segment has no token.
  using VisitSegment = std::function<void(std::string_view, std::optional<Token>)>;

  void add(AddedToken token);

  // The leftmost match wins, and then the longest. The text must be valid UTF-8.
  void split(std::string_view text, Pace& pace, const VisitSegment& visit) const;

 private:
  struct Node {
    std::map<char, std::size_t> children;
    std::optional<AddedToken> token;
  };

  std::size_t next_candidate(std::string_view text, std::size_t position, Pace& pace) const;
  const AddedToken* longest_at_start(std::string_view text, Pace& pace) const;

  std::vector<Node> trie_{1};
  std::array<bool, 256> starts_token_{};  // By byte.
  std::string first_bytes_;               // The same bytes, as a list.
};

}  // namespace baton::model
