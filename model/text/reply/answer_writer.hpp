// Gathers an answer's content and calls into deltas, and judges whether each call is whole.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "model/text/reply/reply_parser.hpp"
#include "model/text/reply/trailing_spaces.hpp"

namespace baton::model {

// A call is whole if its arguments are a JSON object. It is announced, in a delta, once it is whole. With
// `streams_calls` it is announced as soon as that object opens, but no sooner, so a call that is cut short
// never looks like a call without arguments.
class AnswerWriter {
 public:
  AnswerWriter(bool parallel_calls, bool streams_calls)
      : parallel_calls_(parallel_calls), streams_calls_(streams_calls) {}

  void add_content(std::string_view text);
  void begin_call(std::string_view name);
  void add_arguments(std::string_view text);
  // `is_closed` means that the model closed the call, so missing arguments count as an empty object. Returns
  // false if the call's text is to be content after all.
  bool end_call(bool is_closed);
  void end_answer();

  bool is_in_call() const { return is_in_call_; }
  bool is_in_announced_call() const { return is_in_call_ && is_announced_; }
  bool has_calls() const { return calls_ > 0; }
  bool has_broken_call() const { return has_broken_call_ || is_in_announced_call(); }
  // The size of the content that came before the first call.
  std::size_t leading_bytes() const { return leading_bytes_; }
  ReplyDelta take_delta();

 private:
  bool is_surplus() const { return !parallel_calls_ && !is_announced_ && has_calls(); }
  void announce();

  bool parallel_calls_;
  bool streams_calls_;
  ReplyDelta delta_;
  TrailingSpaces spaces_;
  int calls_ = 0;  // How many calls have been announced.
  std::size_t leading_bytes_ = 0;
  bool has_content_ = false;
  bool has_broken_call_ = false;

  // These describe the latest call.
  std::string name_;
  std::string arguments_;
  bool is_in_call_ = false;
  bool is_announced_ = false;
};

}  // namespace baton::model
