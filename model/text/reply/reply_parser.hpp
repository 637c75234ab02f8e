// Splits a reply, as it streams, into reasoning, content and tool calls.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "model/text/reply/expectation.hpp"

namespace baton::model {

// More of one tool call. Calls are numbered from 0, and each ends before the next begins.
struct CallDelta {
  int index = 0;
  std::string name;       // Whole, and only in the call's first delta.
  std::string arguments;  // The next part of a JSON object's text.
};

struct ReplyDelta {
  std::string reasoning;
  std::string content;
  std::vector<CallDelta> calls;
};

class ReplyReader;

// Takes linear time, and never throws on a reply. Its deltas add up to the same however the text is cut into
// pieces. Given valid UTF-8 pieces, each string that it returns is valid UTF-8.
class ReplyParser {
 public:
  // The expectation must outlive the parser.
  explicit ReplyParser(const Expectation& expectation);
  explicit ReplyParser(Expectation&&) = delete;
  ReplyParser(ReplyParser&&) noexcept;
  ~ReplyParser();

  // `text` has the special tokens spelled out, except for the end token.
  ReplyDelta push(std::string_view text);
  // Returns what was held back. `is_cut` means that the model did not end the reply itself.
  ReplyDelta finish(bool is_cut);

  // Whether the text so far has opened the reasoning and not closed it.
  bool is_reasoning() const;
  bool has_calls() const;
  // Whether a call of a known tool was cut short, or had arguments that are not a JSON object.
  bool has_broken_call() const;

 private:
  std::unique_ptr<ReplyReader> reader_;
};

}  // namespace baton::model
