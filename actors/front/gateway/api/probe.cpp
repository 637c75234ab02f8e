#include "actors/front/gateway/api/probe.hpp"

#include <utility>

namespace baton::http {
namespace {

constexpr std::chrono::seconds time_allowed(20);  // As in SGLang.
constexpr std::size_t most_waiting = 1024;

// A cluster that refuses for overload counts as healthy: it is working, and restarting it would make things
// worse.
Page page_for(const Ending& ending) {
  if (ending.outcome == Outcome::length || ending.outcome == Outcome::overloaded) return healthy_page();
  return ApiError({.outcome = Outcome::unavailable, .reason = ending.reason}).page();
}

}  // namespace

void Probe::ask(std::string name, std::function<void(Page)> reply) {
  if (waiting_.size() == most_waiting) return reply(overloaded("Too many wait for this probe.").page());
  waiting_.push_back(std::move(reply));
  if (waiting_.size() > 1) return;
  services_.cluster.submit({.name = std::move(name),
                            .prompt = {0},
                            .sampling = {.temperature = 0},
                            .max_new_tokens = 2,
                            .priority = 1,
                            .deadline = time_allowed},
                           shared_from_this());
}

void Probe::on_ending(Ending ending) {
  services_.post([self = shared_from_this(), page = page_for(ending)] {
    for (const auto& reply : std::exchange(self->waiting_, {})) reply(page);
  });
}

}  // namespace baton::http
