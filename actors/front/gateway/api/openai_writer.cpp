#include "actors/front/gateway/api/openai_writer.hpp"

#include <fmt/format.h>

#include <iterator>
#include <utility>

#include "actors/front/gateway/http/json_text.hpp"

namespace baton::http {

OpenAiWriter::OpenAiWriter(const Subject& subject, std::string_view object_name)
    : subject_(subject),
      envelope_(fmt::format(R"("id":{},"object":"{}","created":{},"model":{})",
                            json_string(subject.request.id.empty() ? subject.name : subject.request.id),
                            object_name, subject.created, json_string(subject.request.model_name))),
      choices_(subject.answers.size()) {}

void OpenAiWriter::add(std::size_t index, const Piece& piece) {
  add_text(index, piece);
  if (subject_.answers[index].question().options->generation.sampling.top_logprobs) {
    add_logprobs(index, piece);
    choices_[index].has_logprobs = true;
  }
  if (subject_.request.delivery.token_ids && !piece.is_prompt) {
    append_item(choices_[index].token_ids, std::to_string(piece.sampled.token));
  }
}

void OpenAiWriter::close(std::size_t index) {
  add_text(index, subject_.answers[index].tail());
  choices_[index].is_closed = true;
}

void OpenAiWriter::write_event(std::string& out, std::size_t index) {
  const Choice& choice = choices_[index];
  if (!choice.is_closed && !has_text(index) && !choice.has_logprobs && choice.token_ids.empty()) return;
  const Delivery& delivery = subject_.request.delivery;
  fmt::format_to(std::back_inserter(out), R"(data: {{{},"choices":[)", envelope_);
  write_choice(out, index);
  out += ']';
  if (delivery.continuous_usage) {
    out += ',' + usage(index, index + 1);
  } else if (delivery.include_usage) {
    out += R"(,"usage":null)";
  }
  if (choice.is_closed) out += cache_details(index);
  out += "}\n\n";
}

void OpenAiWriter::write_last_events(std::string& out) const {
  if (subject_.request.delivery.include_usage) {
    out += fmt::format("data: {{{},\"choices\":[],{}}}\n\n", envelope_, usage(0, choices_.size()));
  }
  out += "data: [DONE]\n\n";
}

void OpenAiWriter::write_document(std::string& out) {
  out += fmt::format(R"({{{},"choices":[)", envelope_);
  for (std::size_t index = 0; index < choices_.size(); ++index) {
    if (index > 0) out += ',';
    write_choice(out, index);
  }
  out += fmt::format("],{}{}}}", usage(0, choices_.size()), cache_details(0));
}

void OpenAiWriter::write_choice(std::string& out, std::size_t index) {
  const auto to_out = std::back_inserter(out);
  Choice& choice = choices_[index];
  fmt::format_to(to_out, R"({{"index":{},)", index);
  write_members(out, index, std::exchange(choice.has_logprobs, false));
  if (subject_.request.delivery.token_ids) {
    fmt::format_to(to_out, R"(,"token_ids":[{}])", std::exchange(choice.token_ids, {}));
  }
  if (choice.is_closed) {
    fmt::format_to(to_out, R"(,"finish_reason":"{}","matched_stop":{}}})", finish_reason(index),
                   subject_.answers[index].matched());
  } else {
    out += R"(,"finish_reason":null})";
  }
}

std::string_view OpenAiWriter::finish_reason(std::size_t index) const {
  const Finish finish = subject_.answers[index].finished().value();
  if (finish == Finish::stop) return subject_.answers[index].has_whole_calls() ? "tool_calls" : "stop";
  return finish == Finish::length ? "length" : "abort";
}

// A prompt counts once, however many answers it has.
std::string OpenAiWriter::usage(std::size_t first, std::size_t end) const {
  std::size_t prompt = 0;
  std::size_t cached = 0;
  std::size_t completion = 0;
  std::size_t reasoning = 0;
  DraftCounts drafts;
  for (std::size_t index = first; index < end; ++index) {
    const Answer& answer = subject_.answers[index];
    completion += answer.tokens_taken();
    reasoning += reasoning_tokens(index).value_or(0);
    drafts += answer.drafts();
    if (answer.sample() > 0 && index > first) continue;
    prompt += answer.question().prompt.tokens.size();
    cached += answer.cached().total();
  }
  // SGLang's clients read this member in `usage` itself, and OpenAI's in the details.
  const std::string reasoned =
      reasoning_tokens(first) ? fmt::format(R"("reasoning_tokens":{},)", reasoning) : "";
  return fmt::format(R"("usage":{{"prompt_tokens":{0},"completion_tokens":{1},"total_tokens":{2},)"
                     R"("prompt_tokens_details":{{"cached_tokens":{3}}},{4}"completion_tokens_details":{{{4})"
                     R"("accepted_prediction_tokens":{5},"rejected_prediction_tokens":{6}}}}})",
                     prompt, completion, prompt + completion, cached, reasoned, drafts.accepted,
                     drafts.rejected);
}

std::string OpenAiWriter::cache_details(std::size_t index) const {
  if (!subject_.request.delivery.cache_details) return {};
  return fmt::format(R"(,"sglext":{{{}}})", cached_tokens_details(subject_.answers[index].cached()));
}

}  // namespace baton::http
