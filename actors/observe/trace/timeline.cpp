#include "actors/observe/trace/timeline.hpp"

#include <fmt/format.h>
#include <google/protobuf/descriptor.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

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

Target find_target(const std::vector<Segment>& segments, const std::string& id) {
  for (auto segment = segments.rbegin(); !id.empty() && segment != segments.rend(); ++segment) {
    if (segment->header.process().name() != front_name) continue;
    if (auto target = find_in(*segment, id)) return *target;
  }
  throw std::runtime_error(
      fmt::format("the trace has no request {:?}: it is too old, or the gateway refused it", id));
}

// The number of the target's attempt that the message names, or 0.
std::uint32_t attempt_in(const Message& message, const Target& target) {
  if (const auto* attempt = dynamic_cast<const msg::Attempt*>(&message)) {
    const bool is_its =
        attempt->front() == target.front.counter() && attempt->request() == target.submit.request();
    return is_its ? attempt->number() : 0;
  }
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
        room_(room(target_.front, msg::RequestId{target_.submit.request()}).address),
        timeline_{.name = target_.submit.name(),
                  .client_id = target_.submit.client_id(),
                  .arrived_at = target_.arrived_at} {}

  void add(const Segment& segment) {
    const msg::Process& process = segment.header.process();
    const bool is_of_its_run = process.boot() == target_.front.boot() || is_on_worker(process);
    const WallTime from = target_.arrived_at - (is_on_worker(process) ? clock_error : Duration::zero());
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
    if (timeline_.ending.empty() && !timeline_.stages.empty()) timeline_.stages.back().ends = last_heard_;
    return std::move(timeline_);
  }

 private:
  void add(const Turn& turn) {
    const Duration at = turn.wall_time - target_.arrived_at;
    last_heard_ = std::max(last_heard_, at);
    if (turn.actor == room_) add_outputs(turn, at);
    const std::string type = turn.input.short_type();
    const bool only_passes_news_on = type == "GroupReport" || type == "GroupLoad" || type == "Start";
    if (only_passes_news_on) return;
    const std::uint32_t named = attempt_in(*turn.input.parse(), target_);
    if (named == 0 && turn.actor != room_) return;
    if (turn.input.as<msg::Enqueue>()) attempt_ = named;
    if (turn.input.as<msg::Admitted>()) admitted_at_[named] = at;
    // A worker's clock is known only roughly, but a worker cannot hear of an attempt before the attempt is
    // admitted.
    const Duration first = is_on_worker(turn.actor.process()) ? std::max(at, admitted_at_[named]) : at;
    events_.push_back(
        {named == 0 ? attempt_ : named, {.first = first, .actor = unique_path(turn.actor), .message = type}});
  }

  static std::optional<std::string> ending_line_in(const Recorded& output) {
    if (const auto logged = output.as<msg::LogLine>()) return logged->line();
    const auto ended = output.as<msg::Ended>();
    return ended && !ended->log_line().empty() ? std::optional(ended->log_line()) : std::nullopt;
  }

  void add_outputs(const Turn& turn, Duration at) {
    for (const Recorded& output : turn.outputs) {
      const auto progress = output.as<msg::Progress>();
      const std::optional<std::string> logged = ending_line_in(output);
      if ((progress || logged) && !timeline_.stages.empty()) timeline_.stages.back().ends = at;
      if (progress) {
        timeline_.stages.push_back(
            {stage_name(progress->stage()), at, at, {progress->groups().begin(), progress->groups().end()}});
      } else if (logged) {
        timeline_.ending = *logged;
        until_ = turn.wall_time + aftermath;
      }
    }
  }

  Target target_;
  msg::Address room_;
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

// The front's segments are read first, since they say when to stop reading the other segments.
Timeline find_timeline(const std::vector<Segment>& segments, const std::string& id) {
  const Target target = find_target(segments, id);
  Builder builder(target);
  for (const bool of_its_front : {true, false}) {
    for (const Segment& segment : segments) {
      if ((segment.header.process() == target.front) == of_its_front) builder.add(segment);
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
