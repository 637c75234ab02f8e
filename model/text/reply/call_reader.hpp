// The tool call parsers. Each reads what may be one tool call, from just after its opening marker to the end
// of its arguments.
#pragma once

#include <cstdint>
#include <memory>

#include "model/text/reply/answer_writer.hpp"
#include "model/text/reply/expectation.hpp"
#include "model/text/reply/unread_text.hpp"

namespace baton::model {

// A reader begins a call in the writer once it knows the tool. If the reader ends before that, the text was
// not a call.
class CallReader {
 public:
  // `failed` means that the reader met text which no call has in that place.
  enum class Progress : std::uint8_t { going, needs_text, ended, failed };

  virtual ~CallReader() = default;

  // The text is not empty.
  virtual Progress step(UnreadText& text, AnswerWriter& writer) = 0;
};

// The expectation must outlive these.

// Qwen and Llama 3: a JSON object with the name and the arguments. An object that no marker opened could be
// an ordinary answer, so it must look like a call and like nothing else.
std::unique_ptr<CallReader> read_object_call(const Expectation& expectation, bool has_marker);
// The other dialects: the name between markers, and then the arguments.
std::unique_ptr<CallReader> read_named_call(const Expectation& expectation);
// These read the arguments of a call that has begun. The first is for DeepSeek-V3.2 and V4, and the second
// for Qwen3-Coder and GLM.
std::unique_ptr<CallReader> read_dsml_parameters();
std::unique_ptr<CallReader> read_xml_parameters(ToolDialect dialect, const Tool& tool);
// Gemma 4's arguments. The text must start with their opening brace.
std::unique_ptr<CallReader> read_gemma_arguments();

}  // namespace baton::model
