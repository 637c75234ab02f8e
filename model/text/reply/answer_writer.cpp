#include "model/text/reply/answer_writer.hpp"

#include <utility>

#include "model/text/reply/json_text.hpp"

namespace baton::model {

void AnswerWriter::add_content(std::string_view text) {
  const std::size_t before = delta_.content.size();
  spaces_.pass(text, delta_.content);
  has_content_ = has_content_ || !delta_.content.empty();
  if (!has_calls()) leading_bytes_ += delta_.content.size() - before;
}

void AnswerWriter::begin_call(std::string_view name) {
  name_ = name;
  arguments_.clear();
  is_in_call_ = true;
  is_announced_ = false;
}

void AnswerWriter::add_arguments(std::string_view text) {
  if (text.empty() || is_surplus()) return;
  arguments_ += text;
  if (is_announced_) {
    if (delta_.calls.empty()) delta_.calls.emplace_back().index = calls_ - 1;
    delta_.calls.back().arguments += text;
  } else if (streams_calls_ && arguments_.starts_with('{')) {
    announce();
  }
}

bool AnswerWriter::end_call(bool is_closed) {
  is_in_call_ = false;
  if (is_surplus()) return true;
  if (arguments_.empty() && is_closed) arguments_ = "{}";
  if (json_type_of(arguments_) != json_object) {
    has_broken_call_ = true;
  } else if (!is_announced_) {
    announce();
  }
  return is_announced_;
}

void AnswerWriter::announce() {
  // Content that goes on after the calls must not run into the word before them.
  spaces_.replace(has_content_ ? "\n" : "");
  delta_.calls.push_back({.index = calls_++, .name = name_, .arguments = arguments_});
  is_announced_ = true;
}

void AnswerWriter::end_answer() {
  if (!has_calls()) delta_.content += spaces_.release();
}

ReplyDelta AnswerWriter::take_delta() {
  return std::exchange(delta_, {});
}

}  // namespace baton::model
