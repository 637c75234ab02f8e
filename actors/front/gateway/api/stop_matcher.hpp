// Finds stop strings in text that arrives in pieces.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace baton::http {

// Knuth-Morris-Pratt for each stop string, so the time is linear in the text.
class StopMatcher {
 public:
  // No stop string may be empty.
  explicit StopMatcher(const std::vector<std::string>& stop_strings);

  // Returns the text that can no longer be part of a match. If this piece completes any matches, returns the
  // text before the match that starts first, and nothing more may be pushed.
  std::string push(std::string_view piece);
  bool matched() const { return !match_.empty(); }
  const std::string& match() const { return match_; }
  // Returns the text that was held back for a match that never completed.
  std::string finish();

 private:
  struct Pattern {
    explicit Pattern(std::string stop_string);
    // The length of the stop string's longest prefix that ends at this byte, given that length for the
    // previous byte.
    std::size_t advance(std::size_t length, char byte) const;

    std::string text;
    std::vector<std::size_t> borders;  // [n]: the longest proper prefix that also ends the first n bytes.
    std::size_t progress = 0;
  };

  std::vector<Pattern> patterns_;
  std::string held_;
  std::string match_;
};

}  // namespace baton::http
