#include "actors/front/gateway/http_edge.hpp"

#include "actors/protocol/capabilities.hpp"
#include "actors/protocol/ending.hpp"
#include "actors/protocol/payload.hpp"

namespace baton::actors {
namespace {

http::Outcome outcome_of(msg::Cause cause) {
  switch (cause) {
    case msg::CAUSE_END_TOKEN:
      return http::Outcome::end_token;
    case msg::CAUSE_LENGTH:
      return http::Outcome::length;
    case msg::CAUSE_OVERLOADED:
    case msg::CAUSE_DEFERRED:
      return http::Outcome::overloaded;
    case msg::CAUSE_UNAVAILABLE:
    case msg::CAUSE_SHUTDOWN:
      return http::Outcome::unavailable;
    case msg::CAUSE_DEADLINE:
      return http::Outcome::timed_out;
    default:
      return http::Outcome::failed;
  }
}

msg::Ending ending_for(http::CancelCause cause) {
  switch (cause) {
    case http::CancelCause::hang_up:
      return make_ending(msg::CAUSE_HANG_UP);
    case http::CancelCause::stop_string:
      return make_ending(msg::CAUSE_STOP_STRING);
    case http::CancelCause::slow_reader:
      return make_ending(msg::CAUSE_SLOW_READER);
    case http::CancelCause::too_large:
      return make_ending(msg::CAUSE_INVALID, "the response is too large");
    case http::CancelCause::out_of_memory: {
      msg::Ending ending =
          make_ending(msg::CAUSE_OVERLOADED, "a response outgrew its share of max_request_memory");
      ending.set_shortage(msg::SHORTAGE_MEMORY);
      return ending;
    }
    default:
      return make_ending(msg::CAUSE_CANCELLED);
  }
}

msg::Body to_message(const http::BodySummary& summary) {
  msg::Body body;
  body.set_bytes(static_cast<std::int64_t>(summary.bytes));
  body.set_fingerprint(summary.fingerprint);
  return body;
}

http::Ending for_client(const msg::Ending& ending) {
  return {.outcome = outcome_of(ending.cause()),
          .reason = ending.reason(),
          .retry_after = std::chrono::ceil<std::chrono::seconds>(Duration(ending.retry_after()))};
}

}  // namespace

http::Health HttpEdge::health() const {
  const std::scoped_lock lock(mutex_);
  return {.serving = gate_.serving(), .reason = gate_.reason()};
}

std::optional<http::Ending> HttpEdge::likely_refusal(int priority, int uncached_tokens) const {
  const std::scoped_lock lock(mutex_);
  if (!gate_.has_refusal()) return std::nullopt;
  const bool may_get_in = priority > 0 || uncached_tokens < gate_.refused_from();
  if (gate_.refusal().cause() == msg::CAUSE_OVERLOADED && may_get_in) return std::nullopt;
  return for_client(gate_.refusal());
}

std::optional<http::Microseconds> HttpEdge::longest_wait(http::Stage stage) const {
  const std::scoped_lock lock(mutex_);
  if (!gate_.has_tokenize_within()) return std::nullopt;
  return Duration(stage == http::Stage::compiling ? gate_.compile_within() : gate_.tokenize_within());
}

std::shared_ptr<const http::PromptKeys> HttpEdge::hash_prompt(std::span<const model::Token> prompt,
                                                              const std::string& cache_salt) const {
  const msg::Gate gate = current_gate();
  const PageHasher hasher = hasher_at(gate);
  if (!hasher.is_on()) return nullptr;
  return std::make_shared<http::PromptKeys>(
      http::PromptKeys{hasher.keys(hasher.root(cache_salt), prompt), gate.numerics_ids()});
}

http::StreamId HttpEdge::submit(http::Generation generation, std::shared_ptr<http::Listener> listener) {
  msg::Submit submit;
  submit.set_name(std::move(generation.name));
  submit.set_client_id(std::move(generation.client_id));
  *submit.mutable_prompt() = pack_tokens(generation.prompt);
  submit.set_runs_to_limit(generation.end_tokens.empty());
  if (!generation.logits_options.grammar.empty()) submit.add_needs(grammar_capability());
  Options options{.sampling = generation.sampling,
                  .end_tokens = std::move(generation.end_tokens),
                  .logits_options = std::move(generation.logits_options),
                  .prompt_tokens = static_cast<int>(generation.prompt.size()),
                  .score_from = generation.score_from};
  const msg::Gate gate = current_gate();
  // A cached page has no logits to score the prompt with.
  if (const PageHasher hasher = hasher_at(gate); hasher.is_on() && !generation.score_from) {
    const msg::PageKey root = hasher.root(generation.cache_salt);
    options.page_secret = hasher.secret();
    options.root_key = msg::as_field(root);
    const bool has_keys = generation.keys && generation.keys->numerics_ids == gate.numerics_ids();
    submit.set_keys(has_keys ? generation.keys->keys : hasher.keys(root, generation.prompt));
    submit.set_numerics_ids(gate.numerics_ids());
  }
  *submit.mutable_options() = pack_options(options);
  if (generation.seed) submit.set_seed(*generation.seed);
  submit.set_max_new_tokens(generation.max_new_tokens);
  submit.set_streamed(generation.streamed);
  submit.set_priority(generation.priority);
  if (generation.deadline) submit.set_deadline_in(Duration(*generation.deadline).count());
  submit.set_age(generation.age.count());
  submit.set_waited(generation.waited.count());
  submit.set_is_extra(generation.is_extra);
  *submit.mutable_body() = to_message(generation.body);

  const std::scoped_lock lock(mutex_);
  submit.set_request(++requests_);
  listeners_.emplace(requests_, std::move(listener));
  outbox_->send(gateway(outbox_->process()), std::move(submit));
  return http::StreamId{requests_};
}

void HttpEdge::cancel(http::StreamId stream, http::CancelCause cause) {
  msg::Cancel cancel;
  cancel.set_request(static_cast<std::uint64_t>(stream));
  if (!take_listener(cancel.request())) return;
  *cancel.mutable_ending() = ending_for(cause);
  outbox_->send(gateway(outbox_->process()), std::move(cancel));
}

void HttpEdge::pause(http::StreamId stream, bool is_paused) {
  msg::Pause pause;
  pause.set_request(static_cast<std::uint64_t>(stream));
  pause.set_is_paused(is_paused);
  outbox_->send(gateway(outbox_->process()), std::move(pause));
}

void HttpEdge::flush_cache(http::Flushed tiers, http::FlushListener listener) {
  msg::FlushCache flush;
  flush.set_storage(tiers == http::Flushed::storage);
  flush.set_spares_memory(tiers == http::Flushed::storage);
  const std::scoped_lock lock(mutex_);
  flush.set_number(++flushes_);
  flush_listeners_.emplace(flushes_, std::move(listener));
  outbox_->send(gateway(outbox_->process()), std::move(flush));
}

void HttpEdge::count_turned_away(http::TurnedAway request) {
  msg::TurnedAway turned_away;
  for (int number = 0; number < msg::Cause_ARRAYSIZE; ++number) {
    if (cause_name(msg::Cause{number}) == request.cause) turned_away.set_cause(msg::Cause{number});
  }
  turned_away.set_shortage(static_cast<msg::Shortage>(request.shortage));
  turned_away.set_reason(std::move(request.reason));
  turned_away.set_stage(static_cast<msg::GatewayStage>(request.stage));
  turned_away.set_age(request.age.count());
  *turned_away.mutable_body() = to_message(request.body);
  turned_away.set_log_line(std::move(request.log_line));
  outbox_->send(gateway(outbox_->process()), std::move(turned_away));
}

void HttpEdge::report_load(const http::GatewayLoad& load) {
  msg::GatewayLoad report;
  for (const auto& [stage, held] : load.stages) {
    msg::GatewayLoad::Wait& wait = *report.add_waits();
    wait.set_stage(static_cast<msg::GatewayStage>(stage));
    wait.set_requests(held.requests);
    wait.set_longest(held.longest.count());
  }
  report.set_memory_bytes(static_cast<std::int64_t>(load.memory_bytes));
  report.set_memory_limit(static_cast<std::int64_t>(load.memory_limit));
  for (const auto& [kind, count] : load.responses) {
    msg::GatewayLoad::Responses& responses = *report.add_responses();
    responses.set_route(std::string(kind.first));
    responses.set_status(kind.second);
    responses.set_count(count);
  }
  outbox_->send(gateway(outbox_->process()), std::move(report));
}

void HttpEdge::keep_pace_with(const http::Post& post) {
  const std::scoped_lock lock(mutex_);
  post_ = post;
}

// The credit goes back only after the server's thread has worked through the tokens that came before it.
void HttpEdge::on(const msg::Credit& credit) {
  std::unique_lock lock(mutex_);
  const http::Post post = post_;
  lock.unlock();
  post([this, credit] { outbox_->send(leader(credit.leader()), credit); });
}

void HttpEdge::on(const msg::Token& token) {
  if (is_dead_end(token)) return end_at_dead_end(token.attempt().request());
  const auto listener = listener_of(token.attempt().request());
  if (!listener) return;
  const msg::CacheHits& hits = token.hits();
  if (token.has_hits()) listener->on_cached({hits.device(), hits.host(), hits.storage()});
  if (token.attempt().number() > 1) listener->on_retries(static_cast<int>(token.attempt().number()) - 1);
  if (auto scores = unpack_prompt_scores(token)) listener->on_prompt_scores(std::move(*scores));
  listener->on_tokens({unpack_sampled(token)});
}

// The room treats a dead-end token as an ordinary end token, so the edge reports the error to the client.
void HttpEdge::end_at_dead_end(std::uint64_t request) {
  const auto listener = take_listener(request);
  if (!listener) return;
  listener->on_ending({.outcome = http::Outcome::dead_end,
                       .reason = "The grammar allows no further token, or is too ambiguous to follow."});
}

void HttpEdge::on(const msg::Ended& ended) {
  if (const auto listener = take_listener(ended.request())) listener->on_ending(for_client(ended.ending()));
}

void HttpEdge::on(const msg::Gate& gate) {
  const std::scoped_lock lock(mutex_);
  gate_ = gate;
  has_gate_ = true;
  changed_.notify_all();
}

void HttpEdge::on(const msg::Drain&) {
  const std::scoped_lock lock(mutex_);
  drained_ = true;
  changed_.notify_all();
}

void HttpEdge::on(const msg::CacheFlushed& flushed) {
  std::unique_lock lock(mutex_);
  const auto listener = flush_listeners_.extract(flushed.number());
  lock.unlock();
  listener.mapped()(flushed.error());
}

msg::Gate HttpEdge::wait_for_gate() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return has_gate_; });
  return gate_;
}

void HttpEdge::wait_until_drained() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return drained_; });
}

msg::Gate HttpEdge::current_gate() const {
  const std::scoped_lock lock(mutex_);
  return gate_;
}

// Keys are hashed with the numerics of all the nodes, since a page may be computed on one node and kept on
// another. Nothing is cached until the numerics are known.
PageHasher HttpEdge::hasher_at(const msg::Gate& gate) const {
  const bool is_on = hasher_.is_on() && gate.max_total_tokens() > 0;
  return {is_on ? hasher_.secret() + gate.numerics_ids() : "", hasher_.page_tokens()};
}

std::shared_ptr<http::Listener> HttpEdge::listener_of(std::uint64_t request) const {
  const std::scoped_lock lock(mutex_);
  const auto found = listeners_.find(request);
  return found == listeners_.end() ? nullptr : found->second;
}

std::shared_ptr<http::Listener> HttpEdge::take_listener(std::uint64_t request) {
  const std::scoped_lock lock(mutex_);
  auto entry = listeners_.extract(request);
  return entry ? std::move(entry.mapped()) : nullptr;
}

}  // namespace baton::actors
