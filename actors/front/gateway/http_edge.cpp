#include "actors/front/gateway/http_edge.hpp"

#include "actors/front/gateway/draft_scope.hpp"
#include "actors/front/gateway/timeline.hpp"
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
    case msg::CAUSE_RATE_LIMITED:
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

// The keys of the pages that a resumed answer's tokens fill. `keys` are those of the prompt.
std::string keys_after(const PageHasher& hasher, const msg::PageKey& root, const std::string& keys,
                       const http::Generation& generation) {
  if (generation.resumed_tokens.empty()) return {};
  const std::vector<model::Token>& prompt = generation.prompt;
  std::vector<model::Token> rest(prompt.begin() + std::ssize(msg::keys_in(keys)) * hasher.page_tokens(),
                                 prompt.end());
  rest.insert(rest.end(), generation.resumed_tokens.begin(), generation.resumed_tokens.end());
  return hasher.keys(keys.empty() ? root : msg::keys_in(keys).back(), rest);
}

http::Ending for_client(const msg::Ending& ending) {
  const msg::RateLimits& limits = ending.rate_limits();
  return {.outcome = outcome_of(ending.cause()),
          .reason = ending.reason(),
          .retry_after = std::chrono::ceil<std::chrono::seconds>(Duration(ending.retry_after())),
          .is_tenants_limit = ending.cause() == msg::CAUSE_RATE_LIMITED,
          .rate_limits = {limits.tokens(), limits.remaining_tokens(), Duration(limits.tokens_reset_in()),
                          limits.requests(), limits.remaining_requests()}};
}

msg::Tenant to_message(const http::Tenant& tenant) {
  msg::Tenant message;
  message.set_name(tenant.name);
  message.set_weight(tenant.weight);
  message.set_tokens_per_minute(tenant.tokens_per_minute);
  message.set_max_running_requests(tenant.max_running_requests);
  return message;
}

}  // namespace

http::Health HttpEdge::health() const {
  const std::scoped_lock lock(mutex_);
  return {.serving = gate_.serving(), .reason = gate_.reason()};
}

std::optional<http::Ending> HttpEdge::likely_refusal(const http::Tenant& tenant, int priority,
                                                     int uncached_tokens) const {
  const std::scoped_lock lock(mutex_);
  if (gate_.has_refusal() && gate_.refusal().cause() != msg::CAUSE_OVERLOADED)
    return for_client(gate_.refusal());
  const auto refusal_at = [&](const auto& gate) -> std::optional<http::Ending> {
    const bool may_get_in =
        std::min(priority, tenant.max_priority) > 0 || uncached_tokens < gate.refused_from();
    return gate.has_refusal() && !may_get_in ? std::optional(for_client(gate.refusal())) : std::nullopt;
  };
  if (tenant.name.empty()) return refusal_at(gate_);
  const auto own = std::ranges::find(gate_.tenants(), tenant.name, &msg::Gate::ForTenant::tenant);
  return own == gate_.tenants().end() ? std::nullopt : refusal_at(*own);
}

std::optional<http::Microseconds> HttpEdge::longest_wait(http::Stage stage) const {
  const std::scoped_lock lock(mutex_);
  if (!gate_.has_tokenize_within()) return std::nullopt;
  return Duration(stage == http::Stage::compiling ? gate_.compile_within() : gate_.tokenize_within());
}

std::shared_ptr<const http::PromptKeys> HttpEdge::hash_prompt(std::span<const model::Token> prompt,
                                                              const http::Tenant& tenant,
                                                              const std::string& cache_salt) const {
  const msg::Gate gate = current_gate();
  const PageHasher hasher = hasher_at(gate);
  if (!hasher.is_on()) return nullptr;
  return std::make_shared<http::PromptKeys>(
      http::PromptKeys{hasher.keys(hasher.root(tenant.scoped(cache_salt)), prompt), gate.numerics_ids()});
}

http::StreamId HttpEdge::submit(http::Generation generation, std::shared_ptr<http::Listener> listener) {
  msg::Submit submit;
  submit.set_name(std::move(generation.name));
  submit.set_client_id(std::move(generation.client_id));
  *submit.mutable_prompt() = pack_tokens(generation.prompt);
  submit.set_runs_to_limit(generation.end_tokens.empty());
  if (!generation.logits_options.grammar.empty()) submit.add_needs(grammar_capability());
  if (generation.logits_options.reasoning_budget) submit.add_needs(std::string(reasoning_budget_capability));
  Options options{.sampling = generation.sampling,
                  .end_tokens = std::move(generation.end_tokens),
                  .logits_options = std::move(generation.logits_options),
                  .prompt_tokens = static_cast<int>(generation.prompt.size()),
                  .score_from = generation.score_from,
                  .prediction = std::move(generation.prediction),
                  .draft_scope = draft_scope_of(generation.tenant, generation.cache_salt)};
  const msg::Gate gate = current_gate();
  // A cached page has no logits to score the prompt with.
  if (const PageHasher hasher = hasher_at(gate); hasher.is_on() && !generation.score_from) {
    const msg::PageKey root = hasher.root(generation.tenant.scoped(generation.cache_salt));
    options.page_secret = hasher.secret();
    options.root_key = msg::as_field(root);
    const bool has_keys = generation.keys && generation.keys->numerics_ids == gate.numerics_ids();
    submit.set_keys(has_keys ? generation.keys->keys : hasher.keys(root, generation.prompt));
    submit.mutable_keys()->append(keys_after(hasher, root, submit.keys(), generation));
    submit.set_numerics_ids(gate.numerics_ids());
  }
  if (auto key =
          generation.resumed_tokens.empty() && !generation.score_from ? next_sample_key() : std::nullopt) {
    submit.set_is_sampled(true);
    options.fingerprint_key = std::move(*key);
    options.sampling.top_logprobs = options.sampling.top_logprobs.value_or(0);
  }
  if (!generation.resumed_tokens.empty()) *submit.mutable_emitted() = pack_tokens(generation.resumed_tokens);
  submit.set_keep_as(generation.keep_as);
  *submit.mutable_options() = pack_options(options);
  if (generation.seed) submit.set_seed(*generation.seed);
  submit.set_max_new_tokens(generation.max_new_tokens);
  submit.set_streamed(generation.streamed);
  submit.set_priority(std::min(generation.priority, generation.tenant.max_priority));
  if (!generation.tenant.name.empty()) *submit.mutable_tenant() = to_message(generation.tenant);
  if (generation.deadline) submit.set_deadline_in(Duration(*generation.deadline).count());
  submit.set_age(generation.age.count());
  submit.set_waited(generation.waited.count());
  submit.set_is_extra(generation.is_extra);
  submit.set_is_traced(generation.on_timeline != nullptr);
  *submit.mutable_body() = to_message(generation.body);

  const std::scoped_lock lock(mutex_);
  submit.set_request(++requests_);
  if (submit.is_traced()) timeline_listeners_.emplace(requests_, std::move(generation.on_timeline));
  streams_.emplace(requests_,
                   std::make_shared<Stream>(Stream{std::move(listener), !generation.keep_as.empty(),
                                                   std::move(generation.resumed_tokens)}));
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

void HttpEdge::flush_cache(http::Flushed tiers, http::OrderListener listener) {
  msg::FlushCache flush;
  flush.set_storage(tiers == http::Flushed::storage);
  flush.set_spares_memory(tiers == http::Flushed::storage);
  const std::scoped_lock lock(mutex_);
  flush.set_number(++errands_);
  order_listeners_.emplace(errands_, std::move(listener));
  outbox_->send(gateway(outbox_->process()), std::move(flush));
}

void HttpEdge::abort_elsewhere(const http::AbortTarget& target, const http::OrderListener& listener) {
  msg::AbortRequests abort;
  if (target) abort.set_id(*target);
  const std::scoped_lock lock(mutex_);
  abort.set_number(++errands_);
  order_listeners_.emplace(errands_, listener);
  outbox_->send(gateway(outbox_->process()), std::move(abort));
}

void HttpEdge::listen_for_aborts(const std::function<void(const http::AbortTarget&)>& abort) {
  const std::scoped_lock lock(mutex_);
  abort_ = abort;
}

void HttpEdge::fetch_kept(const std::string& keep_as, std::uint32_t group,
                          const http::KeptListener& listener) {
  msg::FetchKept fetch;
  fetch.set_key(keep_as);
  fetch.set_group(group);
  const std::scoped_lock lock(mutex_);
  fetch.set_number(++errands_);
  kept_listeners_.emplace(errands_, listener);
  outbox_->send(gateway(outbox_->process()), std::move(fetch));
}

void HttpEdge::fetch_response(std::uint32_t keeper, const std::string& query,
                              const http::FetchListener& listener) {
  msg::FetchResponse fetch;
  fetch.set_keeper(keeper);
  fetch.mutable_query()->set_opaque(query);
  const std::scoped_lock lock(mutex_);
  fetch.set_number(++errands_);
  fetch_listeners_.emplace(errands_, listener);
  outbox_->send(gateway(outbox_->process()), std::move(fetch));
}

void HttpEdge::keep_responses_with(const http::ResponseKeeper& keeper) {
  const std::scoped_lock lock(mutex_);
  keeper_ = keeper;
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
  turned_away.set_tenant(std::move(request.tenant));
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
  post([this, credit] {
    credit.has_coordinator() ? outbox_->send(router(credit.coordinator()), credit)
                             : outbox_->send(leader(credit.leader()), credit);
  });
}

void HttpEdge::on(const msg::Tokens& tokens) {
  const std::uint32_t group = tag_of_group(tokens.group());
  const auto last = tokens.tokens().end();
  for (auto first = tokens.tokens().begin(); first != last;) {
    const auto end = std::find_if(first, last, [&](const msg::Token& token) {
      return token.attempt().request() != first->attempt().request();
    });
    deliver(std::exchange(first, end), end, group);
  }
}

// The listener gets a step's tokens in one call, so that they share one write to the client.
void HttpEdge::deliver(TokenIterator first, TokenIterator end, std::uint32_t group) {
  const std::uint64_t request = first->attempt().request();
  const std::shared_ptr<Stream> stream = stream_of(request);
  if (!stream) return;
  std::vector<model::SampledToken> tokens;
  std::vector<http::DraftCounts> drafts;
  for (; first != end && !is_dead_end(*first); ++first) {
    announce(*stream, *first, group);
    tokens.push_back(unpack_sampled(*first));
    drafts.push_back({first->is_accepted_draft() ? 1 : 0, first->rejected_drafts()});
  }
  if (!tokens.empty()) {
    stream->listener->on_drafts(std::move(drafts));
    stream->listener->on_tokens(std::move(tokens));
  }
  if (first != end) end_at_dead_end(request);
}

// Tells the listener what it must know before it gets this token.
void HttpEdge::announce(Stream& stream, const msg::Token& token, std::uint32_t group) {
  http::Listener& listener = *stream.listener;
  const msg::CacheHits& hits = token.hits();
  if (token.has_hits()) listener.on_cached({hits.device(), hits.host(), hits.storage()});
  if (const std::uint32_t round = token.attempt().number(); std::exchange(stream.round, round) != round)
    listener.on_retries(static_cast<int>(round) - 1);
  if (stream.is_resumable && std::exchange(stream.group, group) != group) listener.on_group(group);
  if (!stream.resumed_tokens.empty()) {
    std::vector<model::SampledToken> earlier;
    for (const model::Token each : std::exchange(stream.resumed_tokens, {}))
      earlier.push_back({.token = each});
    listener.on_tokens(std::move(earlier));
  }
  if (auto scores = unpack_prompt_scores(token)) listener.on_prompt_scores(std::move(*scores));
}

// The gateway's core treats a dead-end token as an ordinary end token, so the edge reports the error to the
// client.
void HttpEdge::end_at_dead_end(std::uint64_t request) {
  const auto listener = take_listener(request);
  if (!listener) return;
  listener->on_ending({.outcome = http::Outcome::dead_end,
                       .reason = "The grammar allows no further token, or is too ambiguous to follow."});
}

void HttpEdge::report_timeline(const msg::Ended& ended) {
  std::unique_lock lock(mutex_);
  const auto listener = timeline_listeners_.extract(ended.request());
  lock.unlock();
  listener.mapped()(timeline_of(ended));
}

void HttpEdge::on(const msg::Ended& ended) {
  if (!ended.stages().empty()) report_timeline(ended);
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

void HttpEdge::on(const msg::AbortRequests& abort) {
  std::unique_lock lock(mutex_);
  const auto listener = abort_;
  lock.unlock();
  listener(abort.has_id() ? http::AbortTarget(abort.id()) : std::nullopt);
}

void HttpEdge::finish_order(std::uint64_t number, const std::string& error) {
  std::unique_lock lock(mutex_);
  const auto listener = order_listeners_.extract(number);
  lock.unlock();
  listener.mapped()(error);
}

void HttpEdge::on(const msg::KeptTokens& kept) {
  std::unique_lock lock(mutex_);
  const auto listener = kept_listeners_.extract(kept.number());
  lock.unlock();
  listener.mapped()(unpack_tokens(kept.tokens()));
}

void HttpEdge::on(const msg::FetchResponse& fetch) {
  std::unique_lock lock(mutex_);
  const http::ResponseKeeper keeper = keeper_;
  lock.unlock();
  msg::StoredResponse stored;
  stored.set_number(fetch.number());
  stored.mutable_found()->set_opaque(keeper(fetch.query().opaque()));
  *stored.mutable_gateway() = fetch.gateway();
  outbox_->send(gateway(outbox_->process()), std::move(stored));
}

void HttpEdge::on(const msg::StoredResponse& stored) {
  std::unique_lock lock(mutex_);
  const auto listener = fetch_listeners_.extract(stored.number());
  lock.unlock();
  listener.mapped()({stored.found().opaque(), stored.error()});
}

std::optional<std::string> HttpEdge::next_sample_key() {
  const std::scoped_lock lock(mutex_);
  return sampler_.next();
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
  return hasher_.with_secret(is_on ? hasher_.secret() + gate.numerics_ids() : "");
}

std::shared_ptr<HttpEdge::Stream> HttpEdge::stream_of(std::uint64_t request) const {
  const std::scoped_lock lock(mutex_);
  const auto found = streams_.find(request);
  return found == streams_.end() ? nullptr : found->second;
}

std::shared_ptr<http::Listener> HttpEdge::take_listener(std::uint64_t request) {
  const std::scoped_lock lock(mutex_);
  auto entry = streams_.extract(request);
  return entry ? entry.mapped()->listener : nullptr;
}

}  // namespace baton::actors
