#include "actors/front/admission/queue_ahead.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/protocol/ending.hpp"

namespace baton::actors {
namespace {

// Arrivals are random, so a queue shorter than this would now and then leave the groups idle.
constexpr int never_shed_below = 2;

}  // namespace

QueueAhead::QueueAhead(const config::Admission& limits, Forecast forecast, Pressure pressure)
    : limits_(limits), forecast_(std::move(forecast)), pressure_(pressure) {}

// A resumed request delays those behind it, but does not count toward the queue's size: it was admitted
// before.
void QueueAhead::add(Need need, bool resumed) {
  forecast_.add(need);
  if (resumed) return;
  requests_ += 1;
  tokens_ += need.prompt_tokens;
}

std::optional<msg::Ending> QueueAhead::refusal_by_wait(Need need) const {
  // A fifth of max_wait is kept as a margin, in case the forecast is wrong.
  const bool keep_short = pressure_ == Pressure::clients_leave ||
                          (pressure_ == Pressure::shedding && requests_ >= never_shed_below);
  const Duration allowed = keep_short ? short_wait(limits_) : limits_.max_wait - short_wait(limits_);
  const Duration wait = wait_for(need);
  if (wait <= allowed) return std::nullopt;
  return make_ending(msg::CAUSE_OVERLOADED, "more requests are arriving than the cluster can serve",
                     retry_after(wait - allowed));
}

std::optional<msg::Ending> QueueAhead::refusal_by_size(Need need) const {
  const auto full = [&](std::string_view key, std::int64_t limit) {
    const Duration until_one_leaves = wait_for(need) / std::max(requests_, 1);
    return make_ending(msg::CAUSE_OVERLOADED, fmt::format("the queue is full ({} is {})", key, limit),
                       retry_after(until_one_leaves));
  };
  if (requests_ >= limits_.max_queued_requests)
    return full("max_queued_requests", limits_.max_queued_requests);
  if (tokens_ + need.prompt_tokens > limits_.max_queued_tokens) {
    return full("max_queued_tokens", limits_.max_queued_tokens);
  }
  return std::nullopt;
}

void QueueAhead::close_gate_if_long(msg::Gate& gate) const {
  constexpr int longest_prompt = 1 << 16;  // Beyond it, the forecast hardly depends on the length.
  for (int tokens = 1; tokens <= longest_prompt; tokens *= 2) {
    const Need need{.prompt_tokens = tokens, .max_new_tokens = 1};
    std::optional<msg::Ending> refusal = refusal_by_wait(need);
    if (!refusal) refusal = refusal_by_size(need);
    if (!refusal) continue;
    *gate.mutable_refusal() = std::move(*refusal);
    gate.set_refused_from(tokens);
    return;
  }
}

Duration retry_after(Duration wait) {
  return std::max(std::chrono::ceil<std::chrono::seconds>(wait), std::chrono::seconds(1));
}

}  // namespace baton::actors
