// Sums up a request's answers for its span.
#pragma once

#include "actors/front/gateway/api/answer.hpp"
#include "actors/front/gateway/otel/record.hpp"

namespace baton::http {

// OpenAI's words, for every API. "error" is OpenTelemetry's for an answer that was never finished.
inline std::string_view finish_reason_for_span(const Answer& answer) {
  if (!answer.finished()) return "error";
  if (answer.finished() == Finish::stop) return answer.has_whole_calls() ? "tool_calls" : "stop";
  return answer.finished() == Finish::length ? "length" : "abort";
}

// A prompt counts once, however many answers it has.
inline otel::Usage usage_for_span(const std::vector<Answer>& answers, bool is_streamed) {
  otel::Usage usage{.answers = static_cast<int>(answers.size()), .is_streamed = is_streamed};
  for (const Answer& answer : answers) {
    if (answer.sample() == 0) {
      usage.input_tokens += std::ssize(answer.question().prompt.tokens);
      usage.cached_tokens += answer.cached().total();
    }
    usage.output_tokens += answer.tokens_added();
    if (usage.finish_reasons.size() < otel::most_answers)
      usage.finish_reasons.push_back(finish_reason_for_span(answer));
  }
  return usage;
}

}  // namespace baton::http
