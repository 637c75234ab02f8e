#include "actors/front/gateway/api/completion.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "actors/front/gateway/api/span_usage.hpp"
#include "actors/front/gateway/api/turned_away.hpp"
#include "actors/front/gateway/translate/response_ids.hpp"

namespace baton::http {

// Carries the cluster's news of one answer to the I/O thread.
class Completion::Relay final : public Listener {
 public:
  Relay(std::shared_ptr<Completion> completion, std::size_t index)
      : completion_(std::move(completion)), index_(index) {}

  void on_cached(CachedTokens cached) override {
    post([cached](Batch& batch, std::size_t index) { batch.answers()[index].set_cached(cached); });
  }

  void on_retries(int retries) override {
    post([retries](Batch& batch, std::size_t index) { batch.answers()[index].set_retries(retries); });
  }

  void on_group(std::uint32_t tag) override {
    post([tag](Batch& batch, std::size_t index) { batch.answers()[index].set_group(tag); });
  }

  void on_prompt_scores(std::vector<model::SampledToken>&& scores) override {
    post([scores = std::move(scores)](Batch& batch, std::size_t index) mutable {
      batch.answers()[index].set_prompt_scores(std::move(scores));
    });
  }

  void on_drafts(std::vector<DraftCounts>&& drafts) override { drafts_ = std::move(drafts); }

  void on_tokens(std::vector<model::SampledToken> tokens) override {
    if (index_ == 0 && !std::exchange(has_tokens_, true))
      completion_->services_.known_prefixes.add(completion_->body_marks_);
    post(
        [tokens = std::move(tokens), drafts = std::exchange(drafts_, {})](
            Batch& batch, std::size_t index) mutable { batch.add_tokens(index, std::move(tokens), drafts); });
  }

  void on_ending(Ending ending) override {
    post([ending = std::move(ending)](Batch& batch, std::size_t index) { batch.end(index, ending); });
  }

 private:
  template <class Change>
  void post(Change change) const {
    completion_->services_.post([self = completion_, index = index_, change = std::move(change)]() mutable {
      if (self->channel_ == nullptr) return;
      change(*self->batch_, index);
      self->responder_->note(index);
      self->flow_->update();
      self->respond_soon();
    });
  }

  std::shared_ptr<Completion> completion_;
  std::size_t index_;
  bool has_tokens_ = false;
  std::vector<DraftCounts> drafts_;  // Of the tokens that come next.
};

Completion::Completion(std::string name, Services services, Channel& channel)
    : name_(std::move(name)), services_(std::move(services)), channel_(&channel) {}

void Completion::start(Api api, Request request) {
  client_id_ = request.client_id;
  body_ = {request.body.size(), services_.known_prefixes.fingerprint(request.body)};
  const KnownPrefixes& known = services_.known_prefixes;
  if (request.body.size() > small_body_bytes)
    body_marks_ = known.marks_of_body(request.body, services_.tenant.scoped(""));
  const bool is_known = 2 * known.known_blocks(body_marks_) > body_marks_.size();
  std::string last_event_id = request.last_event_id;
  preparation_ =
      std::make_shared<Preparation>(services_, api, name_, std::move(last_event_id), std::move(request));
  preparation_->prepare(
      [self = shared_from_this()](const std::optional<ApiError>& error) {
        error ? self->refuse(*error) : self->fetch_kept_tokens();
      },
      is_known);
}

// Kept tokens have no logprobs. So an answer is generated from its start if later events depend on earlier
// logprobs: /generate and /v1/responses repeat them, and a prompt's come only with the first token.
void Completion::fetch_kept_tokens() {
  const Resumption* resumption = preparation_->resumption();
  if (resumption == nullptr || !resumption->is_resumed()) return submit();
  name_ = resumption->start().name();
  std::size_t index = 0;
  for (const Question& question : request().questions) {
    const bool has_logprobs = question.options->generation.sampling.top_logprobs.has_value();
    const bool needs_logprobs = has_logprobs && (question.report_from || request().api == Api::generate ||
                                                 request().api == Api::responses);
    for (int sample = 0; sample < question.options->samples; ++sample, ++index) {
      const msg::EventId::Answer& sent = resumption->start().answers(static_cast<int>(index));
      if (needs_logprobs || sent.tokens() < 2) continue;
      fetches_ += 1;
      services_.cluster.fetch_kept(resumption->keep_as(index), sent.group(),
                                   [self = shared_from_this(), index](std::vector<model::Token> kept) {
                                     self->services_.post([self, index, kept = std::move(kept)]() mutable {
                                       self->kept_tokens_[index] =
                                           self->preparation_->resumption()->usable(index, std::move(kept));
                                       if (--self->fetches_ == 0) self->submit();
                                     });
                                   });
    }
  }
  if (fetches_ == 0) submit();
}

void Completion::submit() {
  if (channel_ == nullptr || channel_->client_left()) return;  // The connection reports the hang-up.
  const auto& deadline = request().questions.front().options->generation.deadline;
  if (deadline && age() >= *deadline) {
    refuse(ApiError({.outcome = Outcome::timed_out, .reason = "The deadline passed during tokenization."}));
    return;
  }
  if (client_id_.empty()) client_id_ = printable(request().id + request().questions.front().id);
  const Resumption* resumption = preparation_->resumption();
  batch_.emplace(
      request(), Batch::Origin{name_, client_id_, arrival_, preparation_->waited(), body_, resumption},
      services_, [this](std::size_t index) { return std::make_shared<Relay>(shared_from_this(), index); });
  for (auto& [index, tokens] : std::exchange(kept_tokens_, {})) batch_->begin_with(index, std::move(tokens));
  responder_.emplace(
      *batch_, make_writer(), request().delivery.stream,
      resumption == nullptr ? std::nullopt : std::optional(EventIds(*resumption, services_.cluster)));
  flow_.emplace(services_, *batch_, *responder_);
  for (const std::optional<std::string>& id : early_aborts_) abort_answers(id);
  if (std::ranges::all_of(batch_->answers(),
                          [](const Answer& answer) { return answer.finished().has_value(); })) {
    turn_away(services_.cluster, as_turned_away("cancelled"), name_, client_id_, "submitted=false");
  }
  batch_->submit_more();
  if (!early_aborts_.empty()) respond();
}

std::unique_ptr<Writer> Completion::make_writer() {
  const Resumption* resumption = preparation_->resumption();
  const Subject subject{
      request(), batch_->answers(), services_.model,
      name_,     arrival_,          resumption == nullptr ? std::time(nullptr) : resumption->start().time()};
  if (request().api == Api::generate) {
    return make_generate_writer(subject, services_.settings.incremental_generate);
  }
  if (request().api == Api::responses) return make_responses_writer(subject, services_);
  if (request().api == Api::messages) return make_anthropic_writer(subject);
  return request().api == Api::chat ? make_chat_writer(subject) : make_completions_writer(subject);
}

void Completion::abort(const std::optional<std::string>& id) {
  if (channel_ == nullptr) return;
  if (!batch_) {
    early_aborts_.insert(id);
    return;
  }
  abort_answers(id);
  batch_->submit_more();
  respond();
}

void Completion::abort_answers(const std::optional<std::string>& id) {
  for (std::size_t index = 0; index < batch_->answers().size(); ++index) {
    if (id && !goes_by(index, *id)) continue;
    batch_->abort(index);
    responder_->note(index);
  }
}

bool Completion::goes_by(std::size_t index, const std::string& id) {
  if (request().api == Api::responses && id == response_id(name_, services_.settings.stream_secret))
    return true;
  return id == name_ || id == request().id || id == batch_->answers()[index].question().id ||
         id == fmt::format("{}-{}", name_, index);
}

// Ends a request that never reached the cluster.
void Completion::refuse(const ApiError& error) {
  if (channel_ == nullptr) return;
  turn_away(services_.cluster, as_turned_away(), name_, client_id_, error);
  send_error(*std::exchange(channel_, nullptr), error);
  end_spans(&error);
}

void Completion::end_spans(const ApiError* error, bool is_hang_up) {
  if (!services_.spans.is_traced()) return;
  otel::RequestSpans::End end{.id = name_, .error = error, .is_hang_up = is_hang_up};
  if (responder_) {
    end.has_sent_200 = responder_->is_committed() || (error == nullptr && !is_hang_up);
    end.usage = usage_for_span(batch_->answers(), responder_->is_streamed());
  }
  services_.spans.end(std::move(end));
}

TurnedAway Completion::as_turned_away(std::string cause) const {
  return {.cause = std::move(cause),
          .stage = preparation_->stage(),
          .age = age(),
          .body = body_,
          .tenant = services_.tenant.name};
}

Microseconds Completion::age() const {
  return std::chrono::floor<Microseconds>(std::chrono::steady_clock::now() - arrival_);
}

void Completion::on_hang_up() {
  if (std::exchange(channel_, nullptr) == nullptr) return;
  end_spans(nullptr, /*is_hang_up=*/true);
  if (batch_) return batch_->cancel_all(CancelCause::hang_up);
  preparation_->cancel();
  turn_away(services_.cluster, as_turned_away("hang_up"), name_, client_id_, "submitted=false");
}

void Completion::on_tick() {
  if (channel_ == nullptr || !responder_) return;
  flow_->update();
  if (batch_->failure()) return respond();
  const std::chrono::milliseconds interval = services_.settings.keep_alive_interval;
  if (interval.count() > 0) responder_->keep_alive(*channel_, interval);
  // A resumed stream has nothing to send while the tokens that its client has are generated again.
  const Resumption* resumption = preparation_->resumption();
  if (resumption != nullptr && resumption->is_resumed() && responder_->is_committed())
    responder_->keep_alive(*channel_, std::chrono::seconds(1));
}

void Completion::respond() {
  if (channel_ == nullptr || !responder_ || has_turn_coming_) return;
  const Responder::Next next = responder_->take_turn(*channel_);
  if (next == Responder::Next::done) {
    channel_ = nullptr;
    if (!batch_->failure()) return end_spans(nullptr);
    const ApiError error(*batch_->failure());
    return end_spans(&error);
  }
  flow_->update();
  if (next == Responder::Next::another_turn) respond_soon();
}

// Responds after all the tasks that are already posted. So the busier this thread is, the more tokens share
// one write.
void Completion::respond_soon() {
  if (std::exchange(has_turn_coming_, true)) return;
  services_.post([self = shared_from_this()] {
    self->has_turn_coming_ = false;
    self->respond();
  });
}

}  // namespace baton::http
