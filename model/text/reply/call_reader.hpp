// Reads what may be one tool call, from just after its opening marker to the end of its arguments.
#pragma once

#include <cstdint>
#include <memory>

#include "model/text/reply/answer_writer.hpp"
#include "model/text/reply/expectation.hpp"
#include "model/text/reply/unread_text.hpp"

namespace baton::model {

// It begins a call in the writer once it knows the tool. If it ends before that, the text was no call.
class CallReader {
 public:
  enum class Progress : std::uint8_t { going, needs_text, ended };

  virtual ~CallReader() = default;

  // The text is not empty.
  virtual Progress step(UnreadText& text, AnswerWriter& writer) = 0;
  // The reply has ended inside the call.
  virtual void cut_off(AnswerWriter& writer) = 0;
};

// The expectation must outlive these.

// Qwen and Llama 3: an object with the name and the arguments. One that no marker opened may as well be an
// ordinary answer, so it must look like a call and like nothing else.
std::unique_ptr<CallReader> read_object_call(const Expectation& expectation, bool has_marker);
// DeepSeek: the name between markers, and then the arguments.
std::unique_ptr<CallReader> read_named_call(const Expectation& expectation);
// DeepSeek-V4's arguments, in a call that has begun.
std::unique_ptr<CallReader> read_dsml_parameters();

}  // namespace baton::model
