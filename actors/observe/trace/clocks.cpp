#include "actors/observe/trace/clocks.hpp"

#include <map>

#include "actors/protocol/addresses.hpp"

namespace baton::trace {
namespace {

using namespace actors;

using ByBoot = std::map<std::uint64_t, std::int64_t>;

// Rejects times that are so far out of range that adding them could overflow.
bool has_possible_times(const msg::Welcome& welcome, const Turn& turn) {
  constexpr Duration longest_run = std::chrono::years(100);
  return welcome.join_sent_at() >= 0 && Time(welcome.join_sent_at()) <= turn.time &&
         welcome.answered_at() > 0 && Time(welcome.answered_at()) < longest_run;
}

// By the boots of a node and of the node that it had joined: how far the first one's clock must be shifted to
// agree with the other's.
using Shifts = std::map<std::pair<std::uint64_t, std::uint64_t>, std::int64_t>;

// As measured by the quickest round trips in this segment.
Shifts shifts_in(const Segment& segment, const ByBoot& origins) {
  Shifts shifts;
  std::map<std::uint64_t, Duration> quickest;
  read_segment(segment, [&](const Turn& turn) {
    const auto welcome = turn.input.as<msg::Welcome>();
    const auto origin = origins.find(turn.input.peer.process().boot());
    if (!welcome || origin == origins.end() || !has_possible_times(*welcome, turn)) return;
    const Duration round_trip = turn.time - Time(welcome->join_sent_at());
    Duration& best = quickest.try_emplace(origin->first, Duration::max()).first->second;
    if (round_trip >= best) return;
    best = round_trip;
    shifts[{segment.header.process().boot(), origin->first}] =
        origin->second + welcome->answered_at() - (turn.wall_time - round_trip / 2).count();
  });
  return shifts;
}

// Extends `known` to every boot that some chain of sessions connects to it.
void spread(const Shifts& shifts, ByBoot& known) {
  for (std::size_t before = 0; std::exchange(before, known.size()) != known.size();) {
    for (const auto& [boots, shift] : shifts) {
      if (known.contains(boots.second)) known.emplace(boots.first, known.at(boots.second) + shift);
      if (known.contains(boots.first)) known.emplace(boots.second, known.at(boots.first) - shift);
    }
  }
}

}  // namespace

void align_clocks(std::vector<Segment>& segments) {
  ByBoot origins;
  ByBoot known;
  for (const Segment& segment : segments) {
    const msg::Process& process = segment.header.process();
    if (process.name() == node_name) origins[process.boot()] = segment.header.origin();
    if (is_on_first_node(process)) known[process.boot()] = 0;
  }
  Shifts shifts;
  for (auto segment = segments.rbegin(); origins.size() > known.size() && segment != segments.rend();
       ++segment) {
    if (segment->header.process().name() == node_name) shifts.merge(shifts_in(*segment, origins));
  }
  spread(shifts, known);
  for (const auto& [boots, shift] : shifts) {
    if (known.emplace(boots.second, 0).second) spread(shifts, known);
  }
  for (Segment& segment : segments) {
    const auto shift = known.find(segment.header.process().boot());
    if (shift != known.end()) segment.header.set_origin(segment.header.origin() + shift->second);
  }
}

}  // namespace baton::trace
