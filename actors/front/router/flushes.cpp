#include "actors/front/router/flushes.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace baton::actors {
namespace {

// The watchdog restarts a frozen process much sooner than this. The limit is for a disk that hangs, which
// nothing else detects.
constexpr std::chrono::seconds longest_flush(60);
constexpr int most_flushes = 256;

bool empties_memory(const msg::FlushCache& flush) {
  return flush.keys().empty() && !flush.spares_memory();
}

// The flush is not repeated automatically when the node is back, since that would also remove the pages that
// other nodes have stored meanwhile.
std::string not_cleared(const std::string& node) {
  const std::string name = node.empty() ? "the first node" : "node " + node;
  return fmt::format("{} has no HiCache manager up, so its pages stay; clear again when it is back", name);
}

void answer_edge(Context& context, const msg::Process& asker, std::uint64_t number,
                 const std::string& error) {
  if (number == 0) return;
  msg::CacheFlushed flushed;
  flushed.set_number(number);
  flushed.set_error(error);
  context.send(gateway(asker), std::move(flushed));
}

}  // namespace

Flushes::Flushes(const std::map<std::string, msg::Group>& groups,
                 const std::map<std::string, msg::Process>& managers, bool has_storage,
                 const std::vector<std::string>& workers)
    : groups_(groups), managers_(managers), has_storage_(has_storage) {
  state_.mutable_away_nodes()->Add(workers.begin(), workers.end());
}

void Flushes::begin(Context& context, const msg::FlushCache& asked) {
  if (asked.number() != 0 && state_.under_way_size() >= most_flushes)
    return answer_edge(context, context.sender().process(), asked.number(), "too many flushes are under way");
  Flush& flush = add(context, asked);
  if (empties_memory(asked)) {
    state_.set_last_emptying(flush.order().number());
    state_.clear_emptied_nodes();
  }
  for (const auto& [name, group] : groups_) {
    *flush.add_awaited() = rank_0_of(group);
    context.send(leader(rank_0_of(group)), flush.order());
  }
  advance(context);
}

void Flushes::on(Context& context, const msg::CacheFlushed& flushed) {
  const msg::Process& sender = context.sender().process();
  for (Flush& flush : *state_.mutable_under_way()) {
    auto& awaited = *flush.mutable_awaited();
    const auto found = std::find(awaited.begin(), awaited.end(), sender);
    if (flush.order().number() != flushed.number() || found == awaited.end()) continue;
    awaited.erase(found);
    if (!flushed.error().empty()) flush.set_error(unique_name(sender) + ": " + flushed.error());
    const bool is_latest = empties_memory(flush.order()) && flushed.number() >= state_.last_emptying();
    if (flush.has_reached_managers() && is_latest) state_.add_emptied_nodes(sender.node());
  }
  advance(context);
}

void Flushes::advance(Context& context) {
  auto& under_way = *state_.mutable_under_way();
  for (auto flush = under_way.begin(); flush != under_way.end();) {
    flush = advance(context, *flush) ? under_way.erase(flush) : flush + 1;
  }
}

std::optional<Time> Flushes::next_alarm() const {
  return state_.under_way().empty() ? std::nullopt : std::optional(Time(state_.under_way(0).give_up_at()));
}

void Flushes::catch_up_leader(Context& context, const msg::Process& rank_0) const {
  if (state_.last_emptying() == 0) return;
  msg::FlushCache flush;
  flush.set_is_manager_behind(std::ranges::count(state_.emptied_nodes(), rank_0.node()) == 0);
  context.send(leader(rank_0), std::move(flush));
}

void Flushes::catch_up_manager(Context& context, const msg::Process& manager) {
  auto& away = *state_.mutable_away_nodes();
  away.erase(std::remove(away.begin(), away.end(), manager.node()), away.end());
  if (state_.last_emptying() > 0 && std::ranges::count(state_.emptied_nodes(), manager.node()) == 0) {
    Flush& flush = add(context, {});
    flush.set_has_reached_managers(true);
    *flush.add_awaited() = manager;
    context.send(hicache(manager), flush.order());
  }
  advance(context);
}

void Flushes::note_lost_manager(const msg::Process& manager) {
  if (has_storage_) state_.add_away_nodes(manager.node());
}

Flushes::Flush& Flushes::add(const Context& context, const msg::FlushCache& asked) {
  state_.set_numbers(state_.numbers() + 1);
  Flush& flush = *state_.add_under_way();
  *flush.mutable_order() = asked;
  flush.mutable_order()->set_number(state_.numbers());
  flush.set_asked_as(asked.number());
  if (asked.number() != 0) *flush.mutable_gateway() = context.sender().process();
  flush.set_give_up_at((context.now() + longest_flush).count());
  return flush;
}

// The flush stops waiting for a lost process, which either restarts empty or is flushed when it is back. But
// a lost manager's files stay in storage, so a flush of storage then fails.
bool Flushes::advance(Context& context, Flush& flush) const {
  auto& awaited = *flush.mutable_awaited();
  for (auto process = awaited.begin(); process != awaited.end();) {
    if (!is_up(*process) && flush.has_reached_managers() && flush.order().storage())
      flush.set_error(link_lost(*process));
    process = is_up(*process) ? process + 1 : awaited.erase(process);
  }
  const bool is_late = context.now() >= Time(flush.give_up_at());
  if ((awaited.empty() || is_late) && !flush.has_reached_managers()) {
    flush.set_has_reached_managers(true);
    if (managers_.empty() && has_storage_ && flush.order().storage())
      flush.set_error("no HiCache manager is up");
    if (flush.order().storage() && !state_.away_nodes().empty())
      flush.set_error(not_cleared(state_.away_nodes(0)));
    for (const auto& [node, manager] : managers_) {
      *flush.add_awaited() = manager;
      context.send(hicache(manager), flush.order());
    }
  }
  if (!awaited.empty() && !is_late) return false;
  if (!awaited.empty())
    flush.set_error(fmt::format("{} is not done after {} s", unique_name(awaited[0]), longest_flush.count()));
  answer_edge(context, flush.gateway(), flush.asked_as(), flush.error());
  return true;
}

bool Flushes::is_up(const msg::Process& process) const {
  if (const auto group = groups_.find(std::string(group_of(process))); group != groups_.end())
    return rank_0_of(group->second) == process;
  const auto manager = managers_.find(process.node());
  return manager != managers_.end() && manager->second == process;
}

}  // namespace baton::actors
