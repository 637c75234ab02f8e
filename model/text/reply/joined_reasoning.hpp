// Joins the stretches of reasoning in a reply that may have several. Each loses the white space around it,
// and a line break goes between two of them.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "model/text/reply/trailing_spaces.hpp"

namespace baton::model {

class JoinedReasoning {
 public:
  // Call this before each stretch but one that goes on from the client's text.
  void begin_stretch() {
    spaces_.replace(has_text_ ? "\n" : "");
    is_at_start_ = true;
  }

  // Appends to `out` what can be sent of the text so far.
  void pass(std::string_view text, std::string& out) {
    if (is_at_start_) text.remove_prefix(std::min(text.find_first_not_of(reply_spaces), text.size()));
    if (text.empty()) return;
    is_at_start_ = false;
    has_text_ = true;
    spaces_.pass(text, out);
  }

  // For reasoning that has been sent by other means.
  void note_earlier_text() { has_text_ = true; }

 private:
  TrailingSpaces spaces_;
  bool is_at_start_ = false;
  bool has_text_ = false;
};

}  // namespace baton::model
