#include "actors/sim/tokenizer.hpp"

#include "actors/front/gateway/http/settings.hpp"
#include "actors/sim/promise.hpp"

namespace baton::sim {
namespace {

constexpr Duration tick_interval = 250ms;  // As in the event loop.

}  // namespace

void Tokenizer::submit(const std::shared_ptr<Preparation>& preparation) {
  const http::Work work = for_tenant({.size = in_seconds(preparation->takes) * preparation->predicted_share},
                                     preparation->tenant);
  if (const auto refusal = queue_.refusal(work, clock_.now(), allowed_wait()))
    return preparation->refuse(*refusal);
  preparation->queued_at = running_time();
  held_.push_back(preparation.get());
  queue_.add(preparation, work, clock_.now());
  start_next();
  if (!std::exchange(is_ticking_, true)) clock_.after(tick_interval, front_, [this] { tick(); });
}

void Tokenizer::withdraw(const Preparation& preparation) {
  std::erase(held_, &preparation);
  queue_.withdraw(preparation);
}

void Tokenizer::start_next() {
  const auto next = std::static_pointer_cast<Preparation>(queue_.start_next(clock_.now()));
  if (!next) return;
  const Duration waited = running_time() - next->queued_at;
  demand(waited <= longest_allowed_ + tick_interval, "a request waited {} s to be tokenized",
         in_seconds(waited));
  clock_.after(next->takes, front_, [this, next] {
    std::erase(held_, next.get());
    queue_.finish(*next, clock_.now());
    next->run();
    start_next();
  });
}

void Tokenizer::tick() {
  for (const auto& [task, ending] : queue_.take_late(clock_.now(), allowed_wait())) {
    std::erase(held_, task.get());
    task->refuse(ending);
  }
  http::GatewayLoad load;
  queue_.add_load(load, clock_.now());
  cluster_.report_load(load);
  is_ticking_ = !load.stages.empty();
  if (is_ticking_) return clock_.after(tick_interval, front_, [this] { tick(); });
  longest_allowed_ = {};
}

Duration Tokenizer::allowed_wait() {
  const Duration allowed =
      cluster_.longest_wait(http::Stage::tokenizing).value_or(http::Limits().backlog_time);
  longest_allowed_ = std::max(longest_allowed_, allowed);
  return allowed;
}

}  // namespace baton::sim
