#include "actors/observe/trace/reader.hpp"

#include <fmt/chrono.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <map>
#include <set>

#include "actors/observe/trace/clocks.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/runtime/redact.hpp"

namespace baton::trace {
namespace {

namespace fs = std::filesystem;
using google::protobuf::TextFormat;

class BytesAsSize final : public TextFormat::FastFieldValuePrinter {
 public:
  void PrintBytes(const std::string& bytes, TextFormat::BaseTextGenerator* out) const override {
    out->PrintString(fmt::format("<{} bytes>", bytes.size()));
  }
};

class Names {
 public:
  explicit Names(const fs::path& path) : path_(path) {}

  void add(const std::string& name) { names_.push_back(name); }

  msg::Address address(std::uint32_t number) const {
    msg::Address address;
    address.ParseFromString(at(number));
    return address;
  }

  Recorded message(const msg::Posted& posted) const {
    return {address(posted.peer()), at(posted.type()), posted.body()};
  }

 private:
  const std::string& at(std::uint32_t number) const {
    if (number >= names_.size()) throw DamagedTrace(path_.string() + " is damaged: a name is missing");
    return names_[number];
  }

  const fs::path& path_;
  std::vector<std::string> names_;
};

bool is_collected(const fs::path& path, const msg::SegmentHeader& header) {
  return path.parent_path().filename() == header.card().name();
}

// A folder may hold both a worker's own segment and an earlier copy of that segment. The worker's own is
// kept.
std::vector<Segment> find_segments(const fs::path& folder) {
  std::map<std::pair<std::string, std::uint64_t>, Segment> found;
  std::error_code gone;
  constexpr auto options = fs::directory_options::skip_permission_denied;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, options, gone)) {
    if (entry.path().extension() != segment_extension) continue;
    const std::optional<msg::SegmentHeader> header = read_header(entry.path());
    if (!header) continue;
    Segment& kept = found[{header->process().SerializeAsString(), header->index()}];
    if (kept.path.empty() || !is_collected(entry.path(), *header)) kept = {entry.path(), *header};
  }
  std::vector<Segment> segments;
  for (auto& [id, segment] : found) segments.push_back(std::move(segment));
  return segments;
}

// The node whose boots mark the runs: the first of the config, or else one that has a part of the front.
std::string main_node(const std::vector<Segment>& segments) {
  const auto rank = [](const Segment& segment) {
    const msg::Process& process = segment.header.process();
    const bool is_front = process.name() == actors::front_name || process.name() == actors::coordinator_name;
    return actors::is_on_first_node(process) ? 0 : is_front ? 1 : 2;
  };
  return std::ranges::min_element(segments, {}, rank)->header.process().node();
}

// One `baton up`.
struct Run {
  std::uint64_t boot = 0;
  WallTime begins_at{};
  WallTime ends_by = WallTime::max();
};

Run run_at(const std::vector<Segment>& segments, WallTime at,
           const std::function<bool(const Segment&)>& counts) {
  std::optional<Run> run;
  for (const Segment& segment : segments) {
    const std::uint64_t boot = segment.header.process().boot();
    if (!counts(segment) || (run && run->boot == boot)) continue;
    if (run && segment.begins_at() > at) return {run->boot, run->begins_at, segment.begins_at()};
    run = {boot, segment.begins_at()};
  }
  return run.value();
}

}  // namespace

actors::MessagePtr Recorded::parse() const {
  actors::MessagePtr message = actors::parse_message(type, body);
  if (message) return message;
  throw DamagedTrace(fmt::format("the trace has a {:?} that this build cannot read", type.substr(0, 100)));
}

std::string Recorded::text() const {
  TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetUseShortRepeatedPrimitives(true);
  printer.SetDefaultFieldValuePrinter(new BytesAsSize);
  std::string fields;
  printer.PrintToString(*parse(), &fields);
  return fmt::format("{} {{ {}}}", short_type(), fields);
}

std::vector<Segment> list_segments(const fs::path& folder) {
  std::vector<Segment> segments = find_segments(folder);
  if (segments.empty()) throw std::runtime_error("there is no trace in " + folder.string());
  std::ranges::sort(segments, {}, &Segment::begins_at);
  align_clocks(segments);
  std::ranges::stable_sort(segments, {}, &Segment::begins_at);
  std::map<std::string, Segment*> last_of;
  for (Segment& segment : segments) {
    Segment* const before = std::exchange(last_of[segment.header.process().SerializeAsString()], &segment);
    if (before != nullptr) before->ends_by = segment.begins_at();
  }
  return segments;
}

// Workers start and stop independently, so the run includes every boot of a worker that overlaps it.
std::vector<Segment> segments_of_run(std::vector<Segment> segments, WallTime at) {
  const auto is_of_main_node = [main = main_node(segments)](const Segment& segment) {
    return segment.header.process().node() == main;
  };
  const Run run = run_at(segments, at, is_of_main_node);
  std::map<std::string, std::uint64_t> boots_at_start;  // By node.
  std::set<std::uint64_t> boots{run.boot};
  for (const Segment& segment : segments) {
    const msg::Process& process = segment.header.process();
    if (is_of_main_node(segment) || segment.begins_at() >= run.ends_by) continue;
    if (segment.begins_at() <= run.begins_at) boots_at_start[process.node()] = process.boot();
    if (segment.begins_at() > run.begins_at) boots.insert(process.boot());
  }
  for (const auto& [node, boot] : boots_at_start) boots.insert(boot);
  std::erase_if(segments,
                [&](const Segment& segment) { return !boots.contains(segment.header.process().boot()); });
  return segments;
}

WallTime whole_from(const std::vector<Segment>& segments) {
  WallTime from = segments.front().begins_at();
  std::set<std::string> seen;
  for (const Segment& segment : segments) {
    const bool is_first = seen.insert(segment.header.process().SerializeAsString()).second;
    if (is_first && segment.header.index() > 0) from = segment.begins_at();
  }
  return from;
}

void read_segment(const Segment& segment, const std::function<void(const Turn&)>& on_turn,
                  const std::function<void(const Recorded&)>& on_snapshot) {
  Names names(segment.path);
  std::optional<Turn> turn;
  read_records(segment.path, [&](const msg::Record& record, std::size_t offset) {
    if (record.has_name()) names.add(record.name());
    if (record.has_snapshot() && on_snapshot) on_snapshot(names.message(record.snapshot()));
    if (record.has_input()) {
      const msg::Record::Input& input = record.input();
      turn = {.time = actors::Time(input.time()),
              .wall_time = WallTime(segment.header.origin() + input.time()),
              .offset = offset,
              .actor = names.address(input.actor()),
              .input = names.message(input.message())};
    }
    if (record.has_outcome() && turn) {
      for (const msg::Posted& output : record.outcome().outputs())
        turn->outputs.push_back(names.message(output));
      turn->randoms.assign(record.outcome().randoms().begin(), record.outcome().randoms().end());
      turn->is_finished = true;
      on_turn(*turn);
      turn.reset();
    }
  });
  if (turn) on_turn(*turn);
}

std::string format_time(WallTime time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return fmt::format("{:%F %T}.{:06}", fmt::localtime(seconds.count()), (time - seconds).count());
}

}  // namespace baton::trace
