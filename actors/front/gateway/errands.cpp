#include "actors/front/gateway/errands.hpp"

#include <algorithm>

namespace baton::actors {
namespace {

// A gateway often dies together with the coordinator, so a fetch may have to wait for an election.
constexpr Duration longest_wait_to_fetch = std::chrono::seconds(5);
constexpr Duration longest_fetch = std::chrono::seconds(1);

}  // namespace

void Errands::begin(Context& context, const CoordinatorLink& link, const msg::FlushCache& flush) {
  state_.add_flushes(flush.number());
  link.is_enlisted() ? link.send(context, flush) : fail_flushes(context);
}

void Errands::begin(const Context& context, const msg::FetchKept& fetch) {
  msg::ErrandsState::Fetch& added = *state_.add_fetches();
  *added.mutable_fetch() = fetch;
  *added.mutable_fetch()->mutable_gateway() = context.process();
  added.set_give_up_at((context.now() + longest_wait_to_fetch).count());
}

void Errands::on(Context& context, const msg::CacheFlushed& flushed) {
  const auto found = std::ranges::find(state_.flushes(), flushed.number());
  if (found == state_.flushes().end()) return;
  state_.mutable_flushes()->erase(found);
  context.send(http_edge(context.process()), flushed);
}

void Errands::on(Context& context, const msg::KeptTokens& kept) {
  const auto found = std::ranges::find(state_.fetches(), kept.number(),
                                       [](const auto& each) { return each.fetch().number(); });
  if (found == state_.fetches().end()) return;
  state_.mutable_fetches()->erase(found);
  context.send(http_edge(context.process()), kept);
}

void Errands::advance(Context& context, const CoordinatorLink& link, bool is_serving) {
  std::vector<msg::KeptTokens> late;
  for (msg::ErrandsState::Fetch& each : *state_.mutable_fetches()) {
    if (context.now() >= Time(each.give_up_at())) {
      late.emplace_back().set_number(each.fetch().number());
    } else if (is_serving && !each.is_sent()) {
      each.set_is_sent(true);
      each.set_give_up_at((context.now() + longest_fetch).count());
      link.send(context, each.fetch());
    }
  }
  for (const msg::KeptTokens& none : late) on(context, none);
}

std::optional<Time> Errands::next_alarm() const {
  std::optional<Time> next;
  for (const auto& each : state_.fetches()) next = earlier_of(next, Time(each.give_up_at()));
  return next;
}

void Errands::fail_flushes(Context& context) {
  for (const std::uint64_t number : std::exchange(*state_.mutable_flushes(), {})) {
    msg::CacheFlushed failed;
    failed.set_number(number);
    failed.set_error("the gateway has lost its coordinator; try again");
    context.send(http_edge(context.process()), std::move(failed));
  }
}

}  // namespace baton::actors
