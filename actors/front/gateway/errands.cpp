#include "actors/front/gateway/errands.hpp"

#include <algorithm>

namespace baton::actors {
namespace {

// A gateway often dies together with the coordinator, so a fetch may have to wait for an election.
constexpr Duration longest_wait_to_fetch = std::chrono::seconds(5);
constexpr Duration longest_fetch = std::chrono::seconds(1);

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

void Errands::fail_orders(Context& context) {
  fail_all<msg::CacheFlushed>(context, *state_.mutable_flushes());
  fail_all<msg::AbortPassedOn>(context, *state_.mutable_aborts());
}

}  // namespace baton::actors
