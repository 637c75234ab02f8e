#include "actors/front/admission/queue_ahead.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/protocol/ending.hpp"

namespace baton::actors {

QueueAhead::QueueAhead(const config::Admission& limits, Forecast forecast)
    : limits_(limits), forecast_(std::move(forecast)) {}

// A resumed request delays those behind it, but does not count toward the queue's size: it was admitted
// before.
void QueueAhead::add(Need need, bool resumed) {
  forecast_.add(need);
  if (resumed) return;
  requests_ += 1;
  tokens_ += need.prompt_tokens;
}

std::optional<msg::Ending> QueueAhead::refusal_by_wait(Need need, Duration allowed) const {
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

Duration retry_after(Duration wait) {
  return std::max(std::chrono::ceil<std::chrono::seconds>(wait), std::chrono::seconds(1));
}

}  // namespace baton::actors
