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
  // It has failed if it meets text that no call has there.
  enum class Progress : std::uint8_t { going, needs_text, ended, failed };

  virtual ~CallReader() = default;

  // The text is not empty.
  virtual Progress step(UnreadText& text, AnswerWriter& writer) = 0;
};

// The expectation must outlive these.

// Qwen and Llama 3: an object with the name and the arguments. One that no marker opened may as well be an
// ordinary answer, so it must look like a call and like nothing else.
std::unique_ptr<CallReader> read_object_call(const Expectation& expectation, bool has_marker);
// The other dialects: the name between markers, and then the arguments.
std::unique_ptr<CallReader> read_named_call(const Expectation& expectation);
// These read the arguments of a call that has begun: DeepSeek-V3.2's and V4's, and Qwen3-Coder's and GLM's.
std::unique_ptr<CallReader> read_dsml_parameters();
std::unique_ptr<CallReader> read_xml_parameters(ToolDialect dialect, const Tool& tool);

}  // namespace baton::model
