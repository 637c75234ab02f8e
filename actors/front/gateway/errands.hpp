// The HTTP edge's questions that are no request: flushes, aborts, and fetches of kept tokens and of stored
// responses. Each gets exactly one answer, whatever becomes of the coordinator.
#pragma once

#include "actors/front/gateway/coordinator_link.hpp"

namespace baton::actors {

class Errands {
 public:
  void begin(Context& context, const CoordinatorLink& link, const msg::FlushCache& flush);
  void begin(Context& context, const CoordinatorLink& link, const msg::AbortRequests& abort);
  // These two wait for advance().
  void begin(const Context& context, const msg::FetchKept& fetch);
  void begin(const Context& context, const msg::FetchResponse& fetch);
  void on(Context& context, const msg::CacheFlushed& flushed);
  void on(Context& context, const msg::AbortPassedOn& answer);
  void on(Context& context, const msg::KeptTokens& kept);
  void on(Context& context, const msg::StoredResponse& stored);

  // Sends the fetches once the cluster serves, and gives up those that take too long.
  void advance(Context& context, const CoordinatorLink& link, bool is_serving);
  std::optional<Time> next_alarm(const CoordinatorLink& link) const;
  void lose_session(Context& context);

  const msg::ErrandsState& snapshot() const { return state_; }
  void restore(const msg::ErrandsState& state) { state_ = state; }

 private:
  // A flush or an abort is never sent later, when it would hit what came since.
  void fail_orders(Context& context);
  void advance_lookups(Context& context, const CoordinatorLink& link);

  msg::ErrandsState state_;
};

}  // namespace baton::actors
