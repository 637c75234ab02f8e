// Keeps Gemma 4's special tokens out of its content. The model may open its thought channel again after the
// prompt or the reply has closed it, and that is reasoning too. Its other markers are dropped where they make
// no call.
#pragma once

#include "model/text/reply/joined_reasoning.hpp"
#include "model/text/reply/reply_parser.hpp"
#include "model/text/reply/unread_text.hpp"

namespace baton::model {

class GemmaContent {
 public:
  // Content that has a format must stay just as its grammar matched it.
  static bool is_needed(const Expectation& expectation);

  explicit GemmaContent(const Expectation& expectation);

  // Takes each of the reply's deltas in turn.
  void clean(ReplyDelta& delta, bool is_last);
  bool is_reasoning() const { return is_in_thought_; }

 private:
  void pass(std::string_view text, ReplyDelta& delta);

  Markers markers_;
  UnreadText text_;
  JoinedReasoning reasoning_;
  bool is_in_thought_ = false;
};

}  // namespace baton::model
