// Splits a streaming answer into content and tool calls.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "model/text/reply/call_reader.hpp"
#include "model/text/reply/markers.hpp"

namespace baton::model {

// Text that is read as a call is recorded until the call is announced. If the text turns out not to be a
// call, it becomes content and is not searched again, which keeps the time linear.
class CallSplitter {
 public:
  // Reasoning has no format, and its calls are never streamed.
  enum class Source : std::uint8_t { answer, reasoning };

  CallSplitter(const Expectation& expectation, Source source);
  CallSplitter(const CallSplitter&) = delete;
  CallSplitter& operator=(const CallSplitter&) = delete;

  void push(std::string_view piece);
  void finish();
  ReplyDelta take_delta() { return writer_.take_delta(); }
  const AnswerWriter& writer() const { return writer_; }

 private:
  enum class Place : std::uint8_t { start, content, section, call, after_call };

  // These return whether parsing can go on without more text.
  bool step();
  bool read_start();
  bool read_content();
  bool open();
  bool read_section();
  bool read_call();
  bool read_closers();
  bool begin_reading(bool has_marker);
  bool give_up();

  const Expectation& expectation_;
  ToolDialect dialect_;
  const CallMarkers& markers_;
  bool has_format_;
  Place place_;
  UnreadText text_;
  AnswerWriter writer_;
  std::unique_ptr<CallReader> reader_;
  Markers closers_;  // The closing markers that may still follow the last call, in order.
};

}  // namespace baton::model
