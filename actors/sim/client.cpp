#include "actors/sim/client.hpp"

#include <algorithm>

#include "actors/protocol/ending.hpp"
#include "actors/protocol/reservation.hpp"

namespace baton::sim {

Client::Client(World& world, Machine& machine, http::Generation request, Habits habits)
    : clock_(world.clock()), machine_(machine), request_(std::move(request)), habits_(habits) {}

void Client::ask() {
  Front* front = machine_.front();
  if (front == nullptr || front->process.state != Process::State::running) {
    return clock_.after(100ms, [this] { ask(); });
  }
  will_ask_ = false;
  tries_ += 1;
  tokens_.clear();
  ending_.reset();
  const int prompt_tokens = static_cast<int>(request_.prompt.size());
  if (auto refusal = front->edge.certain_refusal(request_.priority, prompt_tokens)) {
    front->edge.count_turned_away(refusal->outcome == http::Outcome::overloaded ? "overloaded"
                                                                                : "unavailable");
    return on_ending(std::move(*refusal));
  }
  front_ = front;
  stream_ = front->edge.submit(request_, shared_from_this());
  if (habits_.patience) hang_up_after(*habits_.patience);
  if (!habits_.first_token_patience) return;
  clock_.after(*habits_.first_token_patience, front->process, [this, that_try = tries_] {
    if (tries_ == that_try && tokens_.empty()) hang_up();
  });
}

void Client::hang_up() {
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
  return !will_ask_ && (front_ == nullptr || !front_->process.is_alive());
}

void Client::on_tokens(std::vector<model::SampledToken> tokens) {
  tokens_.push_back(tokens.front().token);
  if (habits_.leaves_after_tokens == std::ssize(tokens_)) hang_up_after(clock_.moment());
}

void Client::on_ending(http::Ending ending) {
  front_ = nullptr;
  const bool answered = ending.outcome == http::Outcome::length || ending.outcome == http::Outcome::end_token;
  if (!answered)
    try_again_after(clock_.between(habits_.obeys_retry_after ? ending.retry_after : 0s, ending.retry_after));
  if (answered && habits_.further_turns-- > 0) take_next_turn();
  ending_ = std::move(ending);
}

void Client::hang_up_after(Duration delay) {
  clock_.after(delay, front_->process, [this, that_try = tries_] {
    if (tries_ == that_try) hang_up();
  });
}

void Client::try_again_after(Duration delay) {
  will_ask_ = tries_ <= habits_.retries;
  if (will_ask_) clock_.after(delay, [this] { ask(); });
}

void Client::take_next_turn() {
  const RequestLimits limits = request_limits(machine_.scenario().groups);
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
  return habits;
}

}  // namespace baton::sim
