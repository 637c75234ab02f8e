// The HTTP edge's questions that are no request: flushes, and fetches of kept tokens. Each gets exactly one
// answer, whatever becomes of the coordinator.
#pragma once

#include "actors/front/gateway/coordinator_link.hpp"

namespace baton::actors {

class Errands {
 public:
  void begin(Context& context, const CoordinatorLink& link, const msg::FlushCache& flush);
  // It waits for advance().
  void begin(const Context& context, const msg::FetchKept& fetch);
  void on(Context& context, const msg::CacheFlushed& flushed);
  void on(Context& context, const msg::KeptTokens& kept);

  // Sends the fetches once the cluster serves, and gives up those that take too long.
  void advance(Context& context, const CoordinatorLink& link, bool is_serving);
  std::optional<Time> next_alarm() const;
  // At the end of a session.
  void fail_flushes(Context& context);

  const msg::ErrandsState& snapshot() const { return state_; }
  void restore(const msg::ErrandsState& state) { state_ = state; }

 private:
  msg::ErrandsState state_;
};

}  // namespace baton::actors
