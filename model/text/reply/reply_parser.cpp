#include "model/text/reply/reply_parser.hpp"

#include "model/text/reply/reply_reader.hpp"

namespace baton::model {

ReplyParser::ReplyParser(const Expectation& expectation)
    : reader_(expectation.reasoning_dialect == ReasoningDialect::harmony ? read_harmony_reply(expectation)
                                                                         : read_marked_reply(expectation)) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

ReplyDelta ReplyParser::push(std::string_view text) {
  return reader_->push(text);
}

ReplyDelta ReplyParser::finish(bool is_cut) {
  return reader_->finish(is_cut);
}

bool ReplyParser::is_reasoning() const {
  return reader_->is_reasoning();
}

bool ReplyParser::has_calls() const {
  return reader_->has_calls();
}

bool ReplyParser::has_broken_call() const {
  return reader_->has_broken_call();
}

}  // namespace baton::model
