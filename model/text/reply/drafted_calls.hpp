// Watches the reasoning for tool calls. A model may draft a call there and then close its reasoning, and the
// draft is only reasoning. It may also call a tool and end its reply without closing it, and that is a call.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "model/text/reply/call_splitter.hpp"

namespace baton::model {

class DraftedCalls {
 public:
  explicit DraftedCalls(const Expectation& expectation)
      : splitter_(expectation, CallSplitter::Source::reasoning) {}

  // Returns the text that is surely reasoning. Everything from the first whole call on is held back.
  std::string push(std::string_view reasoning) {
    held_ += reasoning;
    splitter_.push(reasoning);
    splitter_.take_delta();
    const std::size_t bytes = splitter_.writer().leading_bytes() - passed_bytes_;
    std::string passed = held_.substr(0, bytes);
    held_.erase(0, bytes);
    passed_bytes_ += bytes;
    return passed;
  }

  // Whether the text that is held back starts with a whole call.
  bool finish() {
    splitter_.finish();
    return splitter_.writer().has_calls();
  }

  std::string release() { return std::exchange(held_, {}); }

 private:
  CallSplitter splitter_;
  std::string held_;
  std::size_t passed_bytes_ = 0;
};

}  // namespace baton::model
