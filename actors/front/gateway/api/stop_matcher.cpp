#include "actors/front/gateway/api/stop_matcher.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

namespace baton::http {

StopMatcher::Pattern::Pattern(std::string stop_string) : text(std::move(stop_string)), borders(text.size()) {
  assert(!text.empty());
  for (std::size_t length = 2; length < text.size(); ++length) {
    borders[length] = advance(borders[length - 1], text[length - 1]);
  }
}

std::size_t StopMatcher::Pattern::advance(std::size_t length, char byte) const {
  while (length > 0 && text[length] != byte) length = borders[length];
  return text[length] == byte ? length + 1 : 0;
}

StopMatcher::StopMatcher(const std::vector<std::string>& stop_strings)
    : patterns_(stop_strings.begin(), stop_strings.end()) {}

std::string StopMatcher::push(std::string_view piece) {
  assert(!matched());
  const std::size_t start = held_.size();
  held_ += piece;
  std::size_t first_match = std::string::npos;
  std::size_t first_candidate = held_.size();
  for (Pattern& pattern : patterns_) {
    std::size_t end = start;
    while (end < held_.size() && pattern.progress < pattern.text.size()) {
      pattern.progress = pattern.advance(pattern.progress, held_[end++]);
    }
    const std::size_t first = end - pattern.progress;
    if (pattern.progress < pattern.text.size()) {
      first_candidate = std::min(first_candidate, first);
    } else if (first < first_match) {
      first_match = first;
      match_ = pattern.text;
    }
  }
  std::string released = held_.substr(0, matched() ? first_match : first_candidate);
  held_.erase(0, matched() ? held_.size() : first_candidate);
  return released;
}

std::string StopMatcher::finish() {
  return std::exchange(held_, {});
}

}  // namespace baton::http
