#include "actors/front/gateway/errands.hpp"

#include <algorithm>

namespace baton::actors {
namespace {

// A gateway often dies together with the coordinator, so a fetch may have to wait for an election.
constexpr Duration longest_wait_to_fetch = std::chrono::seconds(5);
constexpr Duration longest_fetch = std::chrono::seconds(1);
// A gateway that has no session may be about to begin one, as they all are just after an election.
constexpr Duration longest_wait_for_keeper = std::chrono::seconds(2);
constexpr Duration interval_between_lookups = std::chrono::milliseconds(250);
constexpr Duration longest_lookup = std::chrono::seconds(10);

template <class Answer>
void pass_on(Context& context, google::protobuf::RepeatedField<std::uint64_t>& open, const Answer& answer) {
  const auto found = std::ranges::find(open, answer.number());
  if (found == open.end()) return;
  open.erase(found);
  context.send(http_edge(context.process()), answer);
}

template <class Answer>
void fail_all(Context& context, google::protobuf::RepeatedField<std::uint64_t>& open) {
  for (const std::uint64_t number : std::exchange(open, {})) {
    Answer failed;
    failed.set_number(number);
    failed.set_error("the gateway has lost its coordinator; try again");
    context.send(http_edge(context.process()), std::move(failed));
  }
}

}  // namespace

void Errands::begin(Context& context, const CoordinatorLink& link, const msg::FlushCache& flush) {
  state_.add_flushes(flush.number());
  link.is_enlisted() ? link.send(context, flush) : fail_orders(context);
}

void Errands::begin(Context& context, const CoordinatorLink& link, const msg::AbortRequests& abort) {
  state_.add_aborts(abort.number());
  link.is_enlisted() ? link.send(context, abort) : fail_orders(context);
}

void Errands::begin(const Context& context, const msg::FetchKept& fetch) {
  msg::ErrandsState::Fetch& added = *state_.add_fetches();
  *added.mutable_fetch() = fetch;
  *added.mutable_fetch()->mutable_gateway() = context.process();
  added.set_give_up_at((context.now() + longest_wait_to_fetch).count());
}

void Errands::begin(const Context& context, const msg::FetchResponse& fetch) {
  msg::ErrandsState::Lookup& added = *state_.add_lookups();
  *added.mutable_fetch() = fetch;
  *added.mutable_fetch()->mutable_gateway() = context.process();
  added.set_send_at(context.now().count());
  added.set_give_up_at((context.now() + longest_lookup).count());
}

void Errands::on(Context& context, const msg::CacheFlushed& flushed) {
  pass_on(context, *state_.mutable_flushes(), flushed);
}

void Errands::on(Context& context, const msg::AbortPassedOn& answer) {
  pass_on(context, *state_.mutable_aborts(), answer);
}

void Errands::on(Context& context, const msg::KeptTokens& kept) {
  const auto found = std::ranges::find(state_.fetches(), kept.number(),
                                       [](const auto& each) { return each.fetch().number(); });
  if (found == state_.fetches().end()) return;
  state_.mutable_fetches()->erase(found);
  context.send(http_edge(context.process()), kept);
}

void Errands::on(Context& context, const msg::StoredResponse& stored) {
  auto& lookups = *state_.mutable_lookups();
  const auto found =
      std::ranges::find(lookups, stored.number(), [](const auto& each) { return each.fetch().number(); });
  if (found == lookups.end()) return;
  if (stored.lacks_keeper()) {
    if (!found->has_lacks_keeper_since()) found->set_lacks_keeper_since(context.now().count());
    if (context.now() < Time(found->lacks_keeper_since()) + longest_wait_for_keeper)
      return found->set_send_at((context.now() + interval_between_lookups).count());
  }
  lookups.erase(found);
  context.send(http_edge(context.process()), stored);
}

void Errands::advance_lookups(Context& context, const CoordinatorLink& link) {
  std::vector<msg::StoredResponse> late;
  for (msg::ErrandsState::Lookup& each : *state_.mutable_lookups()) {
    if (context.now() >= Time(each.give_up_at())) {
      late.emplace_back().set_number(each.fetch().number());
      late.back().set_error(link.is_heard() ? "the gateway that keeps the response does not answer"
                                            : no_coordinator().reason());
    } else if (link.is_heard() && each.has_send_at() && context.now() >= Time(each.send_at())) {
      each.clear_send_at();
      link.send(context, each.fetch());
    }
  }
  for (const msg::StoredResponse& failed : late) on(context, failed);
}

void Errands::advance(Context& context, const CoordinatorLink& link, bool is_serving) {
  advance_lookups(context, link);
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

std::optional<Time> Errands::next_alarm(const CoordinatorLink& link) const {
  std::optional<Time> next;
  for (const auto& each : state_.fetches()) next = earlier_of(next, Time(each.give_up_at()));
  for (const auto& each : state_.lookups()) {
    next = earlier_of(next, Time(each.give_up_at()));
    if (link.is_heard() && each.has_send_at()) next = earlier_of(next, Time(each.send_at()));
  }
  return next;
}

void Errands::lose_session(Context& context) {
  fail_orders(context);
  for (msg::ErrandsState::Lookup& each : *state_.mutable_lookups()) {
    each.set_send_at(context.now().count());
    each.clear_lacks_keeper_since();
  }
}

void Errands::fail_orders(Context& context) {
  fail_all<msg::CacheFlushed>(context, *state_.mutable_flushes());
  fail_all<msg::AbortPassedOn>(context, *state_.mutable_aborts());
}

}  // namespace baton::actors
