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
         welcome.answered_at() >= 0 && Time(welcome.answered_at()) < longest_run;
}

// How far a worker's clock must be shifted, as measured by the quickest round trip in this segment.
std::optional<std::int64_t> shift_in(const Segment& segment, const ByBoot& front_origins) {
  std::optional<std::int64_t> shift;
  Duration quickest = Duration::max();
  read_segment(segment, [&](const Turn& turn) {
    const auto welcome = turn.input.as<msg::Welcome>();
    const auto origin = front_origins.find(turn.input.peer.process().boot());
    if (!welcome || origin == front_origins.end() || !has_possible_times(*welcome, turn)) return;
    const Duration round_trip = turn.time - Time(welcome->join_sent_at());
    if (round_trip >= quickest) return;
    quickest = round_trip;
    shift = origin->second + welcome->answered_at() - (turn.wall_time - round_trip / 2).count();
  });
  return shift;
}

}  // namespace

void align_clocks(std::vector<Segment>& segments) {
  ByBoot front_origins;
  for (const Segment& segment : segments) {
    const msg::Process& process = segment.header.process();
    if (is_front_node(process)) front_origins[process.boot()] = segment.header.origin();
  }
  ByBoot shifts;
  for (auto segment = segments.rbegin(); segment != segments.rend(); ++segment) {
    const msg::Process& process = segment->header.process();
    if (!is_on_worker(process) || process.name() != node_name || shifts.contains(process.boot())) continue;
    if (const auto shift = shift_in(*segment, front_origins)) shifts[process.boot()] = *shift;
  }
  for (Segment& segment : segments) {
    const auto shift = shifts.find(segment.header.process().boot());
    if (shift != shifts.end()) segment.header.set_origin(segment.header.origin() + shift->second);
  }
}

}  // namespace baton::trace
