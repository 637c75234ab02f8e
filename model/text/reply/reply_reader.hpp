// The two kinds of reply that a ReplyParser reads.
#pragma once

#include <memory>
#include <string_view>

#include "model/text/reply/reply_parser.hpp"

namespace baton::model {

// ReplyParser says what these methods do.
class ReplyReader {
 public:
  virtual ~ReplyReader() = default;

  virtual ReplyDelta push(std::string_view text) = 0;
  virtual ReplyDelta finish(bool is_cut) = 0;
  virtual bool is_reasoning() const = 0;
  virtual bool has_calls() const = 0;
  virtual bool has_broken_call() const = 0;
};

// The expectation must outlive these.

// One text, with markers around its reasoning and around its calls.
std::unique_ptr<ReplyReader> read_marked_reply(const Expectation& expectation);
// gpt-oss's series of messages.
std::unique_ptr<ReplyReader> read_harmony_reply(const Expectation& expectation);

}  // namespace baton::model
