// The reasoning parser: takes the reasoning off the front of a streaming reply. What follows the reasoning is
// the answer.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/text/call_markers.hpp"
#include "model/text/reply/expectation.hpp"
#include "model/text/reply/trailing_spaces.hpp"
#include "model/text/reply/unread_text.hpp"

namespace baton::model {

class ReasoningSplitter {
 public:
  struct Parts {
    std::string reasoning;
    std::string answer;
  };

  explicit ReasoningSplitter(const Expectation& expectation);

  Parts push(std::string_view piece);
  Parts finish();
  bool is_reasoning() const { return is_open_; }

 private:
  enum class Place : std::uint8_t { start, before_reasoning, reasoning, before_answer, answer };

  // These return whether parsing can go on without more text.
  bool step(Parts& parts);
  bool read_start(Parts& parts);
  bool read_reasoning(Parts& parts);
  bool skip_spaces_before(Place next, Parts& parts);
  void trim(std::string_view text, Parts& parts) const;

  const ReasoningMarkers& markers_;
  Place place_ = Place::start;
  bool is_open_;
  bool trims_;
  UnreadText text_;
  TrailingSpaces spaces_;
};

}  // namespace baton::model
