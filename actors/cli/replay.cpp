// `baton replay`: checks a trace, shows a moment or a request of it, or asks what another config would have
// done.
#include <fmt/core.h>

#include <iomanip>
#include <sstream>

#include "actors/cli/commands.hpp"
#include "actors/node/plan/speculation_plan.hpp"
#include "actors/observe/monitor/report.hpp"
#include "actors/observe/trace/perfetto.hpp"
#include "actors/observe/trace/replayer.hpp"
#include "actors/observe/trace/timeline.hpp"
#include "actors/sim/what_if.hpp"

namespace baton::cli {
namespace {

using trace::Segment;
using trace::WallTime;

WallTime in_microseconds(double seconds) {
  return std::chrono::round<WallTime>(std::chrono::duration<double>(seconds));
}

WallTime parse_moment(const std::string& text, const std::vector<Segment>& segments) {
  std::istringstream number(text);
  double seconds = 0;
  if (number >> seconds && number.eof() && seconds >= 0 && seconds < 1e9) {
    return trace::whole_from(trace::segments_of_run(segments)) + in_microseconds(seconds);
  }
  std::istringstream clock(text);
  std::tm minute{.tm_isdst = -1};
  if (clock >> std::get_time(&minute, "%Y-%m-%d %H:%M:") >> seconds && clock.eof() && seconds >= 0 &&
      seconds < 61) {
    return std::chrono::seconds(std::mktime(&minute)) + in_microseconds(seconds);
  }
  throw std::runtime_error(
      "--until takes seconds from the start of the last run, or a time as the log gives it");
}

int what_if(const ReplayOptions& options, const std::vector<Segment>& segments) {
  const config::Config config = config::load_config(options.other_config);
  const Host host = this_host(config);
  const Plan plan = make_plan(config, spec_for(config, find_model(config, model::HubFiles::metadata)),
                              draft_spec_for(config, host), host);
  std::vector<msg::GroupShape> groups;
  for (const GroupPlan& group : plan.groups) groups.push_back(group.shape);
  const trace::History recorded = trace::read_history(segments);
  const int page_tokens = segments.front().header.layout().page_tokens();
  fmt::print("{}", compare_outcomes(recorded, simulate(recorded, page_tokens, config, groups, plan.tiers),
                                    options.json));
  return 0;
}

void show_moment(const ReplayOptions& options, const trace::Replayer& replayer) {
  const msg::Survey survey = replayer.survey(options.inspect);
  if (!options.inspect.empty()) return fmt::print("{}", monitor::report_state(survey, options.inspect));
  fmt::print("{}", options.why ? monitor::report_why(survey, options.json)
                               : monitor::report_actors(survey, options.json));
}

}  // namespace

int replay(const ReplayOptions& options) {
  std::vector<Segment> segments = trace::list_segments(options.folder);
  if (!options.other_config.empty()) return what_if(options, trace::segments_of_run(segments));
  if (!options.perfetto.empty()) {
    trace::write_perfetto(trace::segments_of_run(segments), options.perfetto);
    return 0;
  }
  if (!options.request.empty()) {
    const trace::Timeline timeline = trace::find_timeline(segments, options.request);
    fmt::print("{}", options.json ? to_json(timeline) : to_text(timeline));
    return 0;
  }

  const WallTime until = options.until.empty() ? WallTime::max() : parse_moment(options.until, segments);
  const bool shows_moment = !options.until.empty() || options.why || !options.inspect.empty();
  if (shows_moment) segments = trace::segments_of_run(segments, until);
  if (const WallTime from = trace::whole_from(segments); shows_moment && until < from) {
    throw std::runtime_error("the trace is whole only from " + trace::format_time(from));
  }
  trace::Replayer replayer;
  replayer.replay(segments, until);
  if (shows_moment) {
    show_moment(options, replayer);
  } else {
    fmt::print("All {} outputs of {} inputs were reproduced, from {} to {}.\n", replayer.outputs(),
               replayer.inputs(), trace::format_time(segments.front().begins_at()),
               trace::format_time(replayer.last_time()));
  }
  return 0;
}

}  // namespace baton::cli
