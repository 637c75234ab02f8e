#include "actors/observe/trace/replayer.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/node/supervisor/watchdog.hpp"
#include "actors/observe/actor_registry.hpp"
#include "actors/observe/trace/effects.hpp"
#include "actors/observe/trace/layout.hpp"
#include "actors/protocol/addresses.hpp"
#include "config/nodes.hpp"

namespace baton::trace {
namespace {

using namespace actors;

class ReplayContext final : public EffectContext {
 public:
  explicit ReplayContext(const Turn& turn) : turn_(turn) {}

  const std::vector<Recorded>& outputs() const { return outputs_; }

  const msg::Address& self() const override { return turn_.actor; }
  Time now() const override { return turn_.time; }
  const msg::Address& sender() const override { return turn_.input.peer; }
  std::uint64_t random() override {
    return randoms_used_ < turn_.randoms.size() ? turn_.randoms[randoms_used_++] : 0;
  }

 private:
  void note(const msg::Address& to, const Message& message) override {
    outputs_.push_back({to, message.GetTypeName(), serialize_redacted(message)});
  }

  const Turn& turn_;
  std::size_t randoms_used_ = 0;
  std::vector<Recorded> outputs_;
};

bool is_same(const Recorded& left, const Recorded& right) {
  return left.peer == right.peer && left.type == right.type && left.body == right.body;
}

void compare(const Segment& segment, const Turn& turn, const std::vector<Recorded>& outputs) {
  const auto mismatch = std::ranges::mismatch(turn.outputs, outputs, is_same);
  const auto index = static_cast<std::size_t>(mismatch.in2 - outputs.begin());
  if (index == turn.outputs.size() && index == outputs.size()) return;
  const auto shown = [index](const std::vector<Recorded>& all) {
    return index < all.size() ? fmt::format("to {}: {}", all[index].peer.path(), all[index].text())
                              : "nothing";
  };
  const std::string& sender = turn.input.peer.path();
  throw Difference(
      fmt::format("{} differs at {}, in its output {} ({}, byte {})\n"
                  "  input     from {}: {}\n  recorded  {}\n  replayed  {}",
                  unique_path(turn.actor), format_time(turn.wall_time), index + 1,
                  segment.path.filename().string(), turn.offset, sender.empty() ? "its runtime" : sender,
                  turn.input.text(), shown(turn.outputs), shown(outputs)),
      turn.wall_time);
}

}  // namespace

// Segments are replayed one by one, so the first difference that is found need not be the earliest.
void Replayer::replay(const std::vector<Segment>& segments, WallTime until) {
  std::optional<Difference> earliest;
  for (const Segment& segment : segments) {
    try {
      if (segment.begins_at() <= until) replay(segment, until);
    } catch (const Difference& difference) {
      earliest = difference;
      until = difference.at - WallTime(1);
    }
  }
  if (earliest) throw Difference(*earliest);
}

void Replayer::replay(const Segment& segment, WallTime until) {
  Process& process = begin(segment);
  const auto on_turn = [&](const Turn& turn) {
    if (turn.wall_time <= until) return run_turn(process, segment, turn);
    stopped_at_ = until;
  };
  const auto on_snapshot = [&](const Recorded& snapshot) {
    actor_at(process, snapshot.peer.path()).restore(*snapshot.parse());
  };
  read_segment(segment, on_turn, on_snapshot);
}

Replayer::Process& Replayer::begin(const Segment& segment) {
  const msg::SegmentHeader& header = segment.header;
  const auto [entry, is_new] = processes_.try_emplace(header.process().SerializeAsString());
  if (!is_new && header.index() != entry->second.header.index() + 1) {
    throw DamagedTrace(fmt::format("the trace lacks the segment of {} before {}", header.process().name(),
                                   segment.path.string()));
  }
  if (node_.name().empty() || is_on_first_node(header.process()) || !is_on_first_node(node_))
    node_ = node_of(header.process());
  return entry->second = {
             .header = header,
             .config = config::for_node(config::parse_config(header.config_text(), header.config_file()),
                                        header.card().name()),
             .last_turn = segment.begins_at()};
}

Actor& Replayer::actor_at(Process& process, const std::string& path) {
  std::unique_ptr<Actor>& actor = process.actors[path];
  if (!actor) {
    const msg::SegmentHeader& header = process.header;
    const Blueprint blueprint{process.config,  {header.groups().begin(), header.groups().end()},
                              header.tiers(),  to_layout(header.layout()),
                              header.banner(), header.card()};
    actor = make_actor_at(blueprint, header.process(), path);
  }
  return *actor;
}

// A turn that was never finished is run too, so that a core's crash happens again.
void Replayer::run_turn(Process& process, const Segment& segment, const Turn& turn) {
  ReplayContext context(turn);
  actor_at(process, turn.actor.path()).receive(context, *turn.input.parse());
  if (turn.is_finished) compare(segment, turn, context.outputs());
  if (context.has_stopped()) process.actors.erase(turn.actor.path());
  for (const Recorded& output : turn.outputs) {
    // Messages from other hosts are left out. By another host's clock, a message may seem to have been sent
    // after it was read.
    const msg::Process& peer = output.peer.process();
    if (peer == turn.actor.process() || peer.node() != turn.actor.process().node()) continue;
    posted_to_[peer.SerializeAsString()].insert(std::chrono::floor<Tenths>(turn.wall_time));
  }
  if (const std::uint64_t boot = turn.input.peer.process().boot(); boot != turn.actor.process().boot())
    last_heard_[boot] = std::max(last_heard_[boot], turn.wall_time);
  process.last_turn = turn.wall_time;
  last_time_ = std::max(last_time_, turn.wall_time);
  inputs_ += 1;
  outputs_ += std::ssize(turn.outputs);
}

msg::Survey Replayer::survey(const std::string& inspect) const {
  msg::Survey survey;
  msg::Child root;
  *root.mutable_address() = node(coordinating_node()).address;
  add_to_survey(survey, root, stopped_at_.value_or(last_time_), inspect);
  return survey;
}

// Of the nodes that believe they coordinate, the one with the highest epoch.
const msg::Process& Replayer::coordinating_node() const {
  const msg::Process* best = &node_;
  msg::Epoch highest;
  for (const auto& [key, process] : processes_) {
    const auto found = process.actors.find(uplink({}).address.path());
    if (found == process.actors.end()) continue;
    const msg::UplinkVitals vitals = found->second->summary().vitals().uplink();
    if (!vitals.coordinates() || vitals.epoch() <= highest) continue;
    highest = vitals.epoch();
    best = &process.header.process();
  }
  return *best;
}

// A process counts as frozen if it has left a message unread for a second, or has missed two of the
// watchdog's probes.
bool Replayer::was_frozen(const Process& process, WallTime at) const {
  if (at - process.last_turn > 2 * Duration(process.config.recovery.watchdog) / Watchdog::patience)
    return true;
  const auto posted = posted_to_.find(process.header.process().SerializeAsString());
  if (posted == posted_to_.end()) return false;
  const auto unread = posted->second.upper_bound(std::chrono::floor<Tenths>(process.last_turn));
  return unread != posted->second.end() && at - *unread > std::chrono::seconds(1);
}

// The time at which to show a node. Another node's trace is a copy, which may end while others still hear
// from that node. That is not a freeze, so the node is shown in its last recorded state. If its trace ends a
// minute or more before `at`, the node is left out.
std::optional<WallTime> Replayer::moment_for(const msg::Process& worker, WallTime at) const {
  const auto found = processes_.find(worker.SerializeAsString());
  if (found == processes_.end()) return std::nullopt;
  const WallTime end = found->second.last_turn;
  const auto heard = last_heard_.find(worker.boot());
  if (heard == last_heard_.end() || heard->second < end + Tenths(1)) return at;
  return at - end < std::chrono::minutes(1) ? std::optional(end) : std::nullopt;
}

void Replayer::add_to_survey(msg::Survey& survey, const msg::Child& child, WallTime at,
                             const std::string& inspect) const {
  const std::string& path = child.address().path();
  if (path == console({}).address.path()) return;
  msg::SurveyedActor& surveyed = *survey.add_actors();
  *surveyed.mutable_child() = child;
  const auto found = processes_.find(child.address().process().SerializeAsString());
  if (path == node_name) {
    const std::optional<WallTime> moment = moment_for(child.address().process(), at);
    if (!moment) return surveyed.mutable_child()->set_state("not in the trace");
    at = *moment;
  }
  const bool is_inspected = unique_path(child.address()) == inspect;
  if (found == processes_.end() || (!child.state().empty() && !is_inspected)) return;
  const Process& process = found->second;
  if (was_frozen(process, at) && !is_inspected) return;

  const auto actor = process.actors.find(path);
  if (actor == process.actors.end())
    return surveyed.mutable_summary()->set_state("running");  // The actor has had no turn yet.
  const msg::Summary summary = actor->second->summary();
  *surveyed.mutable_summary() = summary;
  surveyed.mutable_traffic()->set_now(at.count() - process.header.origin());
  if (is_inspected) {
    surveyed.set_state_type(actor->second->snapshot()->GetTypeName());
    surveyed.set_state(actor->second->snapshot()->SerializeAsString());
  }
  for (msg::Child each : summary.children()) {
    if (!each.address().has_process()) *each.mutable_address()->mutable_process() = child.address().process();
    add_to_survey(survey, each, at, inspect);
  }
}

}  // namespace baton::trace
