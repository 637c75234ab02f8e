// The HTTP edge's questions that are no request: flushes, aborts, and fetches of kept tokens. Each gets
// exactly one answer, whatever becomes of the coordinator.
#pragma once

#include "actors/front/gateway/coordinator_link.hpp"

namespace baton::actors {

class Errands {
 public:
  void begin(Context& context, const CoordinatorLink& link, const msg::FlushCache& flush);
  void begin(Context& context, const CoordinatorLink& link, const msg::AbortRequests& abort);
  // It waits for advance().
  void begin(const Context& context, const msg::FetchKept& fetch);
  void on(Context& context, const msg::CacheFlushed& flushed);
  void on(Context& context, const msg::AbortPassedOn& answer);
  void on(Context& context, const msg::KeptTokens& kept);

  // Sends the fetches once the cluster serves, and gives up those that take too long.
  void advance(Context& context, const CoordinatorLink& link, bool is_serving);
  std::optional<Time> next_alarm() const;
  // At the end of a session. A flush or an abort is never sent later, when it would hit what came since.
  void fail_orders(Context& context);

  const msg::ErrandsState& snapshot() const { return state_; }
  void restore(const msg::ErrandsState& state) { state_ = state; }

 private:
  msg::ErrandsState state_;
};

}  // namespace baton::actors
