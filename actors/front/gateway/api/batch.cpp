#include "actors/front/gateway/api/batch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace baton::http {
namespace {

// Enough to fill a step of prefill with short prompts.
constexpr std::size_t most_starting = 16;

}  // namespace

Batch::Batch(const CompletionRequest& request, Origin origin, const model::Tokenizer& tokenizer,
             Cluster& cluster, ListenerFor listener_for)
    : request_(request),
      origin_(std::move(origin)),
      cluster_(cluster),
      listener_for_(std::move(listener_for)) {
  for (const Question& question : request.questions) {
    for (int sample = 0; sample < question.options->samples; ++sample) {
      unsubmitted_.insert(answers_.size());
      answers_.emplace_back(question, request.expectation, tokenizer, sample);
    }
  }
  streams_.resize(answers_.size());
}

void Batch::submit_more() {
  auto next = unsubmitted_.begin();
  while (next != unsubmitted_.end() && starting_.size() < most_starting && !backs_off_) {
    const std::size_t index = *next;
    // A prompt's further answers wait until its first answer has a token, and then find the prompt in the
    // cache.
    if (answers_[index].sample() > 0 && starting_.contains(index - answers_[index].sample())) {
      ++next;
      continue;
    }
    next = unsubmitted_.erase(next);
    starting_.insert(index);
    submitted_ += 1;
    streams_[index] = cluster_.submit(generation_for(index), listener_for_(index));
  }
}

Generation Batch::generation_for(std::size_t index) const {
  using std::chrono::milliseconds;
  const Question& question = answers_[index].question();
  Generation generation = question.options->generation;
  generation.name = answers_.size() == 1 ? origin_.name : fmt::format("{}-{}", origin_.name, index);
  generation.client_id = origin_.client_id;
  generation.prompt = question.prompt.tokens;
  generation.max_new_tokens = std::max(question.max_new_tokens, 1);
  generation.streamed = request_.delivery.stream;
  if (generation.seed) *generation.seed += answers_[index].sample();
  if (question.report_from && generation.sampling.top_logprobs) {
    generation.score_from = *question.report_from + 1;
  }
  if (generation.deadline) {
    const auto age = std::chrono::floor<milliseconds>(std::chrono::steady_clock::now() - origin_.arrival);
    generation.deadline = std::max(*generation.deadline - age, milliseconds(0));
  }
  return generation;
}

void Batch::add_tokens(std::size_t index, std::vector<model::SampledToken> tokens) {
  if (!streams_[index]) return;
  Answer& answer = answers_[index];
  const bool were_the_first = starting_.erase(index) > 0;
  for (model::SampledToken& token : tokens) {
    answer.add(std::move(token));
    if (!answer.finished()) continue;
    cluster_.cancel(*streams_[index], CancelCause::stop_string);
    let_go(index);
    break;
  }
  if (were_the_first || answer.finished()) submit_more();
}

void Batch::end(std::size_t index, const Ending& ending) {
  if (!streams_[index]) return;
  let_go(index);
  Answer& answer = answers_[index];
  if (ending.outcome == Outcome::end_token || ending.outcome == Outcome::length) {
    answer.finish(ending.outcome == Outcome::length ? Finish::length : Finish::stop);
  } else if (ending.outcome == Outcome::overloaded && !answer.has_begun() && submitted_ > 0) {
    unsubmitted_.insert(index);
    backs_off_ = true;
  } else {
    failure_ = ending;
    cancel_all(CancelCause::aborted);
  }
  submit_more();
}

void Batch::abort(std::size_t index) {
  if (answers_[index].finished() || failure_) return;
  unsubmitted_.erase(index);
  answers_[index].finish(Finish::abort);
  if (!streams_[index]) return;
  cluster_.cancel(*streams_[index], CancelCause::aborted);
  let_go(index);
}

void Batch::cancel_all(CancelCause cause) {
  unsubmitted_.clear();
  for (std::size_t index = 0; index < streams_.size(); ++index) {
    if (!streams_[index]) continue;
    cluster_.cancel(*streams_[index], cause);
    let_go(index);
  }
}

void Batch::let_go(std::size_t index) {
  streams_[index].reset();
  starting_.erase(index);
  submitted_ -= 1;
  backs_off_ = false;
}

}  // namespace baton::http
