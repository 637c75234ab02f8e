#include "actors/front/gateway/api/batch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace baton::http {
namespace {

// Enough to fill a step of prefill with short prompts.
constexpr std::size_t most_starting = 16;

}  // namespace

Batch::Batch(const CompletionRequest& request, Origin origin, const Services& services,
             ListenerFor listener_for)
    : request_(request),
      origin_(std::move(origin)),
      tenant_(services.tenant),
      cluster_(services.cluster),
      known_prefixes_(services.known_prefixes),
      spans_(services.spans),
      in_cluster_(services.budget),
      listener_for_(std::move(listener_for)) {
  for (const Question& question : request.questions) {
    for (int sample = 0; sample < question.options->samples; ++sample) {
      unsubmitted_.insert(answers_.size());
      answers_.emplace_back(question, request.expectation, services.model.tokenizer, sample);
    }
  }
  streams_.resize(answers_.size());
}

void Batch::submit_more() {
  auto next = unsubmitted_.begin();
  while (next != unsubmitted_.end() && starting_.size() < most_starting && !is_paused_) {
    if (backs_off_ && submitted_ > 0) return;
    const std::size_t index = *next;
    // A prompt's further answers wait until its first answer has a token, and then find the prompt in the
    // cache.
    if (answers_[index].sample() > 0 && starting_.contains(index - answers_[index].sample())) {
      ++next;
      continue;
    }
    if (!lease_for(index)) {
      backs_off_ = true;
      return;
    }
    next = unsubmitted_.erase(next);
    starting_.insert(index);
    if (submitted_++ > 0) extras_.insert(index);
    known_prefixes_.add(answers_[index].question().prompt.new_marks);
    streams_[index] = cluster_.submit(generation_for(index), listener_for_(index));
    has_submitted_ = true;
  }
}

void Batch::set_paused(bool is_paused) {
  is_paused_ = is_paused;
  for (const std::optional<StreamId>& stream : streams_) {
    if (stream) cluster_.pause(*stream, is_paused);
  }
  submit_more();
}

Piece Batch::take_piece(std::size_t index) {
  unsent_bytes_ -= answers_[index].backlog_bytes();
  Piece piece = answers_[index].take_piece();
  unsent_bytes_ += answers_[index].backlog_bytes();
  return piece;
}

// While it runs, an answer also has a room, a reply parser, and a table for each stop string.
std::size_t Batch::bytes_in_cluster(std::size_t index) const {
  constexpr std::size_t fixed_bytes = 8 << 10;
  const Question& question = answers_[index].question();
  const model::LogitsOptions& logits = question.options->generation.logits_options;
  const std::size_t tokens = question.prompt.tokens.size() + question.options->generation.prediction.size();
  std::size_t bytes = fixed_bytes + tokens * bytes_a_token + logits.grammar.size() +
                      logits.biases.size() * sizeof(model::TokenLogprob);
  for (const std::string& stop : question.options->text.stop)
    bytes += stop.size() * (2 + sizeof(std::size_t));
  return bytes;
}

// One answer can always run, since reading the request took more memory than that.
bool Batch::lease_for(std::size_t index) {
  const std::size_t bytes = in_cluster_.bytes() + bytes_in_cluster(index);
  if (submitted_ > 0) return in_cluster_.try_resize(bytes, Use::large_request);
  in_cluster_.resize(bytes);
  return true;
}

Generation Batch::generation_for(std::size_t index) const {
  using std::chrono::milliseconds;
  const Question& question = answers_[index].question();
  Generation generation = question.options->generation;
  generation.name = answers_.size() == 1 ? origin_.name : fmt::format("{}-{}", origin_.name, index);
  generation.client_id = origin_.client_id;
  generation.tenant = tenant_;
  generation.prompt = question.prompt.tokens;
  generation.max_new_tokens = std::max(question.max_new_tokens, 1);
  generation.streamed = request_.delivery.stream;
  if (generation.seed) *generation.seed += answers_[index].sample();
  if (const Resumption* resumption = origin_.resumption) {
    if (!generation.seed) generation.seed = resumption->start().seed() + index;
    generation.keep_as = resumption->keep_as(index);
    if (resumed_tokens_.contains(index)) generation.resumed_tokens = resumed_tokens_.at(index);
  }
  if (question.report_from && generation.sampling.top_logprobs) {
    generation.score_from = *question.report_from + 1;
  }
  const auto age = std::chrono::floor<Microseconds>(std::chrono::steady_clock::now() - origin_.arrival);
  if (generation.deadline)
    generation.deadline =
        std::max(*generation.deadline - std::chrono::floor<milliseconds>(age), milliseconds(0));
  generation.keys = question.prompt.keys;
  generation.is_extra = extras_.contains(index);
  generation.on_timeline = spans_.follow(index);
  if (has_submitted_) return generation;
  generation.age = age;
  generation.waited = origin_.waited;
  generation.body = origin_.body;
  return generation;
}

void Batch::add_tokens(std::size_t index, std::vector<model::SampledToken> tokens,
                       std::span<const DraftCounts> drafts) {
  if (!streams_[index]) return;
  Answer& answer = answers_[index];
  const bool were_the_first = starting_.erase(index) > 0;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    unsent_bytes_ -= answer.backlog_bytes();
    generated_tokens_ -= answer.tokens_added();
    answer.add(std::move(tokens[at]), drafts.empty() ? DraftCounts() : drafts[at]);
    unsent_bytes_ += answer.backlog_bytes();
    generated_tokens_ += answer.tokens_added();
    if (!answer.finished()) continue;
    cluster_.cancel(*streams_[index], CancelCause::stop_string);
    let_go(index);
    break;
  }
  if (were_the_first || answer.finished()) submit_more();
}

void Batch::end(std::size_t index, const Ending& ending) {
  if (!streams_[index]) return;
  const bool was_extra = extras_.contains(index);
  let_go(index);
  Answer& answer = answers_[index];
  const bool was_refused = ending.outcome == Outcome::overloaded && !answer.has_begun();
  if (was_refused && answer.sample() == 0) known_prefixes_.remove(answer.question().prompt.new_marks);
  if (ending.outcome == Outcome::end_token || ending.outcome == Outcome::length) {
    answer.finish(ending.outcome == Outcome::length ? Finish::length : Finish::stop);
  } else if (was_refused && (submitted_ > 0 || was_extra)) {
    // An extra answer gave way to other clients. Once it is alone, it has its turn like them.
    unsubmitted_.insert(index);
    backs_off_ = true;
  } else {
    fail(ending, CancelCause::aborted);
  }
  submit_more();
}

void Batch::fail(Ending ending, CancelCause cause) {
  failure_ = std::move(ending);
  cancel_all(cause);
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
  extras_.erase(index);
  submitted_ -= 1;
  generated_tokens_ -= answers_[index].tokens_added();
  in_cluster_.resize(in_cluster_.bytes() - bytes_in_cluster(index));
  backs_off_ = false;
}

}  // namespace baton::http
