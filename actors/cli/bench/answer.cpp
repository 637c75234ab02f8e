#include "actors/cli/bench/answer.hpp"

#include <stdexcept>

#include "actors/cli/bench/openai.hpp"

namespace baton::bench {
namespace {

constexpr std::size_t most_error_body_bytes = 64 << 10;

Outcome outcome_of_status(int status) {
  if (status == 429) return Outcome::refused;
  if (status == 503) return Outcome::unavailable;
  return status >= 400 && status < 500 ? Outcome::rejected : Outcome::failed;
}

}  // namespace

bool Answer::receive(int status, std::string_view bytes, double now) {
  record_.status = status;
  if (status != 200) {
    error_body_ += bytes;
    return error_body_.size() < most_error_body_bytes;
  }
  try {
    for (const std::string& data : parser_.push(bytes)) on_event(data, now);
  } catch (const std::runtime_error& error) {
    record_.error = error.what();
  }
  return record_.error.empty();
}

void Answer::on_event(const std::string& data, double now) {
  if (data == "[DONE]") done_ = true;
  if (done_ || !record_.error.empty()) return;
  const Chunk chunk = read_chunk(data);
  record_.error = chunk.error;
  if (record_.id.empty()) record_.id = chunk.id;
  if (!chunk.finish_reason.empty()) record_.finish_reason = chunk.finish_reason;
  if (chunk.usage) usage_ = chunk.usage;

  // An answer may have no text at all.
  const bool has_begun = chunk.has_token || (!chunk.finish_reason.empty() && chunk.error.empty());
  if (has_begun && !record_.first_token) record_.first_token = now;
  if (!chunk.has_token) return;
  if (token_events_ > 0) token_gaps_.push_back(now - last_token_);
  ++token_events_;
  last_token_ = now;
  text_ += chunk.text;
}

void Answer::end(const HttpEnding& ending, double now) {
  record_.status = ending.status;
  record_.retry_after = ending.retry_after;
  close(judge(ending), now);
}

Outcome Answer::judge(const HttpEnding& ending) {
  if (ending.status != 200) {
    record_.error = ending.status == 0 ? ending.error : read_error(error_body_);
    return outcome_of_status(ending.status);
  }
  if (record_.error.empty() && !done_) record_.error = ending.error;
  if (record_.error.empty() && record_.finish_reason.empty()) {
    record_.error = "the stream ended without a finish reason";
  }
  return record_.error.empty() ? Outcome::completed : Outcome::broken;
}

void Answer::close(Outcome outcome, double now) {
  record_.outcome = outcome;
  record_.ended = now;
  record_.usage = usage_.value_or(Usage{record_.asked_prompt_tokens, token_events_});
  record_.usage_is_estimated = !usage_;
}

}  // namespace baton::bench
