#include "actors/observe/trace/timeline.hpp"

#include <fmt/format.h>
#include <google/protobuf/descriptor.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "actors/protocol/addresses.hpp"
#include "actors/protocol/ending.hpp"

namespace baton::trace {
namespace {

using namespace actors;
using google::protobuf::FieldDescriptor;

// How long after a request's ending to keep reading, while the ranks release what it held.
constexpr Duration aftermath = std::chrono::seconds(2);
// An upper bound on the error of a worker's aligned clock.
constexpr Duration clock_error = std::chrono::seconds(1);

struct Target {
  msg::Process front;
  msg::Submit submit;
  WallTime arrived_at{};
};

std::optional<Target> find_in(const Segment& segment, const std::string& id) {
  std::optional<Target> target;
  read_segment(segment, [&](const Turn& turn) {
    const auto submit = turn.input.as<msg::Submit>();
    if (!submit || turn.actor != gateway(turn.actor.process()).address) return;
    if (submit->name() == id || submit->client_id() == id)
      target = {turn.actor.process(), *submit, turn.wall_time};
  });
  return target;
}

// A stream that was resumed has the same id each time, perhaps at several gateways. The last one counts.
Target find_target(const std::vector<Segment>& segments, const std::string& id) {
  std::optional<Target> last;
  for (auto segment = segments.rbegin(); !id.empty() && segment != segments.rend(); ++segment) {
    if (segment->header.process().name() != front_name || (last && segment->ends_by < last->arrived_at))
      continue;
    auto target = find_in(*segment, id);
    if (target && (!last || target->arrived_at > last->arrived_at)) last = std::move(target);
  }
  if (last) return *last;
  throw std::runtime_error(
      fmt::format("the trace has no request {:?}: it is too old, or the gateway refused it", id));
}

// A request has a room for each coordinator that it was submitted to. Each is known by the first two fields
// of its attempts.
using Rooms = std::set<std::pair<std::uint32_t, std::uint64_t>>;

// The number of the attempt in one of these rooms that the message names, or 0.
std::uint32_t attempt_in(const Message& message, const Rooms& target) {
  if (const auto* attempt = dynamic_cast<const msg::Attempt*>(&message))
    return target.contains({attempt->front(), attempt->request()}) ? attempt->number() : 0;
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  std::uint32_t number = 0;
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated())
      number = std::max(number, attempt_in(reflection.GetMessage(message, field), target));
    for (int index = 0; field->is_repeated() && index < reflection.FieldSize(message, field); ++index)
      number = std::max(number, attempt_in(reflection.GetRepeatedMessage(message, field, index), target));
  }
  return number;
}

class Builder {
 public:
  explicit Builder(Target target)
      : target_(std::move(target)),
        timeline_{.name = target_.submit.name(),
                  .client_id = target_.submit.client_id(),
                  .arrived_at = target_.arrived_at} {}

  void add(const Segment& segment) {
    const msg::Process& process = segment.header.process();
    const WallTime from = target_.arrived_at - (is_remote(process) ? clock_error : Duration::zero());
    const bool is_of_its_run = process.boot() == target_.front.boot() || is_remote(process);
    if (!is_of_its_run || segment.ends_by < from || segment.begins_at() > until_) return;
    read_segment(segment, [&](const Turn& turn) {
      if (turn.wall_time >= from && turn.wall_time <= until_) add(turn);
    });
  }

  Timeline finish() && {
    std::ranges::stable_sort(events_, {}, [](const auto& entry) { return entry.second.first; });
    std::map<std::tuple<std::uint32_t, std::string, std::string>, std::size_t> runs;
    for (const auto& [attempt, event] : events_) {
      const auto [run, is_new] =
          runs.try_emplace({attempt, event.actor, event.message}, timeline_.events.size());
      if (is_new) timeline_.events.push_back({event.first, {}, event.actor, event.message, 0});
      timeline_.events[run->second].last = event.first;
      timeline_.events[run->second].count += 1;
    }
    if (!timeline_.stages.empty()) {
      Timeline::Stage& last = timeline_.stages.back();
      last.ends = std::max(last.begins, std::min(ended_at_, last_heard_));
    }
    return std::move(timeline_);
  }

 private:
  bool is_remote(const msg::Process& process) const { return process.node() != target_.front.node(); }

  void add(const Turn& turn) {
    const Duration at = turn.wall_time - target_.arrived_at;
    last_heard_ = std::max(last_heard_, at);
    if (turn.actor == gateway(target_.front).address) return add_at_gateway(turn, at);
    const bool is_room = is_its_room(turn);
    if (is_room) add_at_room(turn, at);
    const std::string type = turn.input.short_type();
    const bool only_passes_news_on =
        type == "GroupReport" || type == "GroupLoad" || type == "Start" || type == "Tokens";
    if (only_passes_news_on) return;
    const std::uint32_t named = attempt_in(*turn.input.parse(), rooms_);
    if (named == 0 && !is_room) return;
    if (turn.input.as<msg::Enqueue>()) attempt_ = named;
    if (turn.input.as<msg::Admitted>()) admitted_at_[named] = at;
    // A worker's clock is known only roughly, but a worker cannot hear of an attempt before the attempt is
    // admitted.
    const Duration first = is_remote(turn.actor.process()) ? std::max(at, admitted_at_[named]) : at;
    events_.push_back(
        {named == 0 ? attempt_ : named, {.first = first, .actor = unique_path(turn.actor), .message = type}});
  }

  bool is_its_room(const Turn& turn) {
    if (!turn.actor.path().starts_with("front/room/")) return false;
    const auto submit = turn.input.as<msg::Submit>();
    if (submit && submit->request() == target_.submit.request() &&
        (submit->has_gateway() ? submit->gateway() : turn.actor.process()) == target_.front)
      room_addresses_.push_back(turn.actor);
    return std::ranges::count(room_addresses_, turn.actor) > 0;
  }

  void add_at_room(const Turn& turn, Duration at) {
    for (const Recorded& output : turn.outputs) {
      if (const auto enqueue = output.as<msg::Enqueue>())
        rooms_.emplace(enqueue->attempt().front(), enqueue->attempt().request());
      if (const auto lookup = output.as<msg::Lookup>())
        rooms_.emplace(lookup->attempt().front(), lookup->attempt().request());
      note_ending(output, turn, at);
    }
  }

  void add_at_gateway(const Turn& turn, Duration at) {
    const std::uint64_t request = target_.submit.request();
    const auto progress = turn.input.as<msg::Progress>();
    if (progress && progress->request() == request) {
      if (!timeline_.stages.empty()) timeline_.stages.back().ends = at;
      timeline_.stages.push_back(
          {stage_name(progress->stage()), at, at, {progress->groups().begin(), progress->groups().end()}});
    }
    for (const Recorded& output : turn.outputs) {
      note_ending(output, turn, at);
      const auto tokens = output.as<msg::Tokens>();
      for (int index = 0; tokens && index < tokens->tokens_size(); ++index) {
        const msg::Attempt& round = tokens->tokens(index).attempt();
        if (round.request() == request)
          events_.push_back(
              {round.number(), {.first = at, .actor = unique_path(turn.actor), .message = "Token"}});
      }
    }
  }

  // In the traces of fda1852, the room logged the line.
  void note_ending(const Recorded& output, const Turn& turn, Duration at) {
    std::string line;
    if (const auto logged = output.as<msg::LogLine>()) line = logged->line();
    if (const auto ended = output.as<msg::Ended>()) line = ended->log_line();
    if (!line.starts_with(fmt::format("request {} ended", target_.submit.name()))) return;
    timeline_.ending = line;
    ended_at_ = at;
    until_ = turn.wall_time + aftermath;
  }

  Target target_;
  std::vector<msg::Address> room_addresses_;
  Rooms rooms_;
  Duration ended_at_ = Duration::max();
  Timeline timeline_;
  std::vector<std::pair<std::uint32_t, Timeline::Event>> events_;  // Each with its attempt.
  std::uint32_t attempt_ = 1;
  std::map<std::uint32_t, Duration> admitted_at_;
  WallTime until_ = WallTime::max();
  Duration last_heard_{};
};

double milliseconds(Duration duration) {
  return 1000 * in_seconds(duration);
}

}  // namespace

// The gateway's segments are read first, since they say when to stop reading the others. The coordinators'
// come next, since they say which attempts are the request's.
Timeline find_timeline(const std::vector<Segment>& segments, const std::string& id) {
  const Target target = find_target(segments, id);
  const auto pass_of = [&](const msg::Process& process) {
    return process == target.front ? 0 : process.name() == coordinator_name ? 1 : 2;
  };
  Builder builder(target);
  for (const int pass : {0, 1, 2}) {
    for (const Segment& segment : segments) {
      if (pass_of(segment.header.process()) == pass) builder.add(segment);
    }
  }
  return std::move(builder).finish();
}

std::string to_text(const Timeline& timeline) {
  std::string text = fmt::format("{} arrived at {}\n\n", timeline.name, format_time(timeline.arrived_at));
  for (const Timeline::Stage& stage : timeline.stages) {
    text += fmt::format("{:>10.1f} ms  {:<12} for {:.1f} ms  {}\n", milliseconds(stage.begins), stage.name,
                        milliseconds(stage.ends - stage.begins), fmt::join(stage.groups, ", "));
  }
  text += "\n";
  for (const Timeline::Event& event : timeline.events) {
    text += fmt::format("{:>10.1f} ms  {:<28} {}", milliseconds(event.first), event.actor, event.message);
    text += event.count == 1
                ? "\n"
                : fmt::format(", {} times until {:.1f} ms\n", event.count, milliseconds(event.last));
  }
  return text + "\n" + (timeline.ending.empty() ? "It has not ended." : timeline.ending) + "\n";
}

std::string to_json(const Timeline& timeline) {
  using Json = nlohmann::ordered_json;
  Json stages = Json::array();
  for (const Timeline::Stage& stage : timeline.stages) {
    stages.push_back({{"stage", stage.name},
                      {"begins_ms", milliseconds(stage.begins)},
                      {"ends_ms", milliseconds(stage.ends)},
                      {"groups", stage.groups}});
  }
  Json events = Json::array();
  for (const Timeline::Event& event : timeline.events) {
    events.push_back({{"first_ms", milliseconds(event.first)},
                      {"last_ms", milliseconds(event.last)},
                      {"actor", event.actor},
                      {"message", event.message},
                      {"count", event.count}});
  }
  const Json whole = {{"id", timeline.name},
                      {"client_id", timeline.client_id},
                      {"arrived_at", format_time(timeline.arrived_at)},
                      {"ending", timeline.ending},
                      {"stages", stages},
                      {"events", events}};
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace baton::trace
