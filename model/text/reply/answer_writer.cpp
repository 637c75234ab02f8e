#include "model/text/reply/answer_writer.hpp"

#include <utility>

namespace baton::model {

void AnswerWriter::add_content(std::string_view text) {
  spaces_.pass(text, delta_.content);
  has_content_ = has_content_ || !delta_.content.empty();
}

void AnswerWriter::begin_call(std::string_view name) {
  // Content that goes on after the calls must not run into the word before them.
  spaces_.replace(has_content_ ? "\n" : "");
  ++calls_;
  is_in_call_ = true;
  has_arguments_ = false;
  if (is_reported()) delta_.calls.push_back({.index = calls_ - 1, .name = std::string(name)});
}

void AnswerWriter::add_arguments(std::string_view text) {
  if (text.empty() || !is_reported()) return;
  has_arguments_ = true;
  if (delta_.calls.empty()) delta_.calls.emplace_back().index = calls_ - 1;
  delta_.calls.back().arguments += text;
}

void AnswerWriter::end_call() {
  if (!has_arguments_) add_arguments("{}");
  is_in_call_ = false;
}

void AnswerWriter::end_answer() {
  if (calls_ == 0) delta_.content += spaces_.release();
}

ReplyDelta AnswerWriter::take_delta() {
  return std::exchange(delta_, {});
}

}  // namespace baton::model
