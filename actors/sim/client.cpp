#include "actors/sim/client.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "actors/front/gateway/timeline.hpp"
#include "actors/protocol/ending.hpp"
#include "actors/protocol/reservation.hpp"
#include "actors/sim/promise.hpp"

namespace baton::sim {
namespace {

void check_timeline(const std::string& name, const http::Timeline& timeline) {
  demand(std::ssize(timeline.stages) <= 1 + most_stage_changes, "{} has too many stages", name);
  Duration reached{};
  for (const http::Timeline::Stage& stage : timeline.stages) {
    demand(stage.from == reached && stage.to >= stage.from, "the stages of {} do not follow each other",
           name);
    reached = stage.to;
  }
  demand(reached == timeline.duration, "the stages of {} do not last until its end", name);
}

}  // namespace

Client::Client(World& world, Site& site, const Scenario& scenario, http::Generation request, Habits habits)
    : clock_(world.clock()),
      random_(world.random()),
      site_(site),
      scenario_(scenario),
      request_(std::move(request)),
      habits_(std::move(habits)) {}

Front* Client::choose_front() {
  std::vector<Front*> fronts = site_.fronts();
  std::erase_if(fronts, [this](const Front* front) {
    return front->process.state != Process::State::running ||
           front->process.id.node() != habits_.gateway.value_or(front->process.id.node());
  });
  if (fronts.size() > 1) return random_.pick(fronts);
  return fronts.empty() ? nullptr : fronts.front();
}

void Client::ask() {
  Front* front = choose_front();
  if (front == nullptr) return clock_.after(100ms, [this] { ask(); });
  request_.resumed_tokens.clear();
  if (habits_.resumes) {
    request_.keep_as = fmt::format("{:x}", random_.next());
    request_.seed = request_.seed.value_or(random_.next());
    watch_front();
  }
  will_ask_ = false;
  tries_ += 1;
  tokens_.clear();
  ending_.reset();
  front_ = front;
  asked_at_ = clock_.now();
  habits_.preparation > 0s ? prepare() : submit(0s);
  if (front_ == nullptr) return;
  if (habits_.patience) later_in_this_try(*habits_.patience, [this] { hang_up(); });
  if (!habits_.first_token_patience) return;
  later_in_this_try(*habits_.first_token_patience, [this] {
    if (tokens_.empty()) hang_up();
  });
}

void Client::watch_front() {
  clock_.after(300ms, [this, key = request_.keep_as] {
    if (key != request_.keep_as || front_ == nullptr) return;
    if (front_->process.is_alive()) return watch_front();
    if (!tokens_.empty()) resume();
  });
}

// As the HTTP server does for Last-Event-ID, it has the last of its tokens computed again.
void Client::resume() {
  habits_.gateway.reset();
  habits_.pauses_after.reset();
  Front* front = choose_front();
  if (front == nullptr) return watch_front();
  front_ = front;
  stream_ = {};
  tries_ += 1;
  watch_front();
  front->edge.fetch_kept(request_.keep_as, group_, [this, that_try = tries_](std::vector<model::Token> kept) {
    if (tries_ != that_try || front_ == nullptr) return;
    kept.resize(std::min(kept.size(), tokens_.size() - 1));
    demand(std::equal(kept.begin(), kept.end(), tokens_.begin()),
           "the tokens that were kept for {} are wrong", request_.name);
    request_.resumed_tokens = std::move(kept);
    tokens_.clear();
    submit(0s);
  });
}

void Client::prepare() {
  const auto preparation = preparation_ = std::make_shared<Preparation>();
  preparation->takes = habits_.preparation;
  preparation->tenant = request_.tenant;
  preparation->predicted_share = habits_.predicted_share;
  preparation->on_refusal = [this](const http::Ending& ending) { refuse(ending); };
  preparation->on_done = [this, own = preparation.get()] {
    if (preparation_.get() == own) submit(clock_.now() - asked_at_ - habits_.preparation);
  };
  front_->tokenizer.submit(preparation);
}

void Client::submit(Duration waited) {
  preparation_.reset();
  const int new_tokens = habits_.has_known_text ? 1 : static_cast<int>(request_.prompt.size());
  if (auto refusal = front_->edge.likely_refusal(request_.tenant, request_.priority, new_tokens))
    return refuse(std::move(*refusal));
  request_.age = clock_.now() - asked_at_;
  request_.waited = waited;
  if (habits_.is_traced) {
    request_.on_timeline = [name = request_.name](const http::Timeline& timeline) {
      check_timeline(name, timeline);
    };
  }
  stream_ = front_->edge.submit(request_, shared_from_this());
  if (!habits_.pauses_after) return;
  later_in_this_try(*habits_.pauses_after, [this] {
    set_paused(true);
    later_in_this_try(habits_.pauses_for, [this] { end_pause(); });
  });
}

void Client::refuse(http::Ending ending) {
  const char* cause = ending.outcome == http::Outcome::overloaded ? "overloaded" : "unavailable";
  turn_away({.cause = cause,
             .shortage = ending.shortage,
             .reason = ending.reason,
             .log_line =
                 fmt::format("request {} ended: cause={} reason={:?}", request_.name, cause, ending.reason)});
  on_ending(std::move(ending));
}

void Client::turn_away(http::TurnedAway turned_away) {
  preparation_.reset();
  turned_away.stage = http::Stage::tokenizing;
  turned_away.tenant = request_.tenant.name;
  turned_away.age = clock_.now() - asked_at_;
  std::exchange(front_, nullptr)->edge.count_turned_away(std::move(turned_away));
}

void Client::set_paused(bool is_paused) {
  front_->edge.pause(stream_, is_paused);
}

void Client::end_pause() {
  if (!habits_.is_dropped_when_paused) return set_paused(false);
  front_->edge.cancel(stream_, http::CancelCause::slow_reader);
  on_ending({.outcome = http::Outcome::slow_reader});
}

void Client::hang_up() {
  if (preparation_) {
    front_->tokenizer.withdraw(*preparation_);
    turn_away({.cause = "hang_up"});
    return try_again_after(habits_.retry_delay);
  }
  Front* front = std::exchange(front_, nullptr);
  if (front == nullptr) return;
  front->edge.cancel(stream_, http::CancelCause::hang_up);

  // The edge would swallow a repeat, and the cores must bear one.
  msg::Cancel again;
  again.set_request(static_cast<std::uint64_t>(stream_));
  *again.mutable_ending() = make_ending(msg::CAUSE_HANG_UP);
  clock_.after(clock_.between(0ms, 1ms), front->process,
               [front, again] { front->outbox->send(gateway(front->process.id), again); });
  try_again_after(habits_.retry_delay);
}

bool Client::is_done() const {
  const bool will_resume = habits_.resumes && !tokens_.empty();
  return !will_ask_ && (front_ == nullptr || (!front_->process.is_alive() && !will_resume));
}

bool Client::forget_if_done() {
  if (is_done()) request_.prompt = std::vector<model::Token>();
  return is_done();
}

void Client::on_tokens(std::vector<model::SampledToken> tokens) {
  if (tokens_.empty()) first_token_took_ = clock_.now() - asked_at_;
  for (const model::SampledToken& each : tokens) tokens_.push_back(each.token);
  if (habits_.leaves_after_tokens == std::ssize(tokens_))
    later_in_this_try(clock_.moment(), [this] { hang_up(); });
}

void Client::on_ending(http::Ending ending) {
  front_ = nullptr;
  const bool answered = ending.outcome == http::Outcome::length || ending.outcome == http::Outcome::end_token;
  if (!answered)
    try_again_after(clock_.between(habits_.obeys_retry_after ? ending.retry_after : 0s, ending.retry_after));
  if (answered && habits_.further_turns-- > 0) take_next_turn();
  ending_ = std::move(ending);
}

void Client::later_in_this_try(Duration delay, Action action) {
  clock_.after(delay, front_->process, [this, that_try = tries_, action = std::move(action)] {
    if (tries_ == that_try && front_ != nullptr) action();
  });
}

void Client::try_again_after(Duration delay) {
  will_ask_ = tries_ <= habits_.retries;
  if (will_ask_) clock_.after(delay, [this] { ask(); });
}

void Client::take_next_turn() {
  const RequestLimits limits = request_limits(scenario_.groups);
  const auto prompt_tokens = std::ssize(request_.prompt) + std::ssize(tokens_);
  if (prompt_tokens > std::min(limits.prompt_tokens, limits.total_tokens - request_.max_new_tokens)) return;
  request_.prompt.insert(request_.prompt.end(), tokens_.begin(), tokens_.end());
  will_ask_ = true;
  clock_.after(clock_.between(0s, 200ms), [this] { ask(); });
}

http::Generation plain_request(std::string name, int prompt_tokens, int max_new_tokens, Random& random) {
  http::Generation request{.name = std::move(name), .max_new_tokens = max_new_tokens};
  request.prompt.resize(prompt_tokens);
  std::ranges::generate(request.prompt, [&] { return random.between(0, ToyModel::vocabulary - 1); });
  return request;
}

void start_with_topic(http::Generation& request, int topic, int tokens) {
  Random text(topic);
  std::generate_n(request.prompt.begin(), tokens, [&] { return text.between(0, ToyModel::vocabulary - 1); });
}

http::Generation random_request(std::string name, const Scenario& scenario, Random& random) {
  const RequestLimits limits = request_limits(scenario.groups);
  const int longest = scenario.long_answers || !random.one_in(4) ? 24 : 120;
  const int prompt_tokens = random.between(1, std::min(limits.prompt_tokens, longest));
  const int wanted = scenario.long_answers ? random.between(300, 340) : random.pick({1, 2, 3, 6, 12, 30});
  http::Generation request = plain_request(std::move(name), prompt_tokens,
                                           std::min(wanted, limits.total_tokens - prompt_tokens), random);
  if (scenario.topics > 0)
    start_with_topic(request, random.between(1, scenario.topics),
                     random.one_in(2) ? prompt_tokens : random.between(0, prompt_tokens));
  if (scenario.topics > 0 && random.one_in(8)) request.cache_salt = "salt";
  if (random.one_in(2)) request.seed = random.next();
  if (!scenario.long_answers && random.one_in(2)) request.end_tokens = {ToyModel::end_token};
  if (random.one_in(5)) request.priority = random.between(-1, 2);
  request.is_extra = random.one_in(10);
  if (!scenario.tenants.empty()) request.tenant = random.pick(scenario.tenants);
  if (random.one_in(10)) request.deadline = std::chrono::milliseconds(random.between(1, 3000));
  return request;
}

Habits random_habits(const Scenario& scenario, Random& random) {
  Habits habits{.retries = random.pick({0, 0, 1, 3})};
  if (random.one_in(4)) {
    const Duration longest = scenario.long_answers ? 5s : random.pick<Duration>({2ms, 50ms, 500ms, 5s});
    habits.patience = random.between(0s, longest);
  }
  if (random.one_in(8)) habits.leaves_after_tokens = random.between(1, scenario.long_answers ? 300 : 3);
  if (scenario.topics > 0 && !scenario.long_answers) habits.further_turns = random.pick({0, 0, 1, 2});
  habits.preparation = random.between(0s, scenario.longest_preparation);
  habits.resumes = random.one_in(3);
  habits.predicted_share = random.pick({0.05, 1.0, 1.0, 3.0});
  if (random.one_in(scenario.long_answers ? 2 : 8)) {
    habits.pauses_after = random.between(0s, random.pick<Duration>({5ms, 100ms, 2s}));
    habits.pauses_for = random.between(0s, random.pick<Duration>({1ms, 200ms, 8s}));
    habits.is_dropped_when_paused = random.one_in(4);
  }
  return habits;
}

}  // namespace baton::sim
