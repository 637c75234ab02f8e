// Gathers an answer's content and calls into deltas.
#pragma once

#include <string_view>

#include "model/text/reply/reply_parser.hpp"
#include "model/text/reply/trailing_spaces.hpp"

namespace baton::model {

class AnswerWriter {
 public:
  explicit AnswerWriter(bool parallel_calls) : parallel_calls_(parallel_calls) {}

  void add_content(std::string_view text);
  void begin_call(std::string_view name);
  void add_arguments(std::string_view text);
  void end_call();
  void end_answer();

  bool is_in_call() const { return is_in_call_; }
  ReplyDelta take_delta();

 private:
  bool is_reported() const { return parallel_calls_ || calls_ == 1; }

  bool parallel_calls_;
  ReplyDelta delta_;
  TrailingSpaces spaces_;
  int calls_ = 0;
  bool has_content_ = false;
  bool is_in_call_ = false;
  bool has_arguments_ = false;
};

}  // namespace baton::model
