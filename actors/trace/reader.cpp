#include "actors/trace/reader.hpp"

#include <fmt/chrono.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <map>
#include <set>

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
  std::vector<Segment> segments;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, missing)) {
    if (entry.path().extension() != segment_extension) continue;
    if (auto header = read_header(entry.path())) segments.push_back({entry.path(), std::move(*header)});
  }
  if (segments.empty()) throw std::runtime_error("there is no trace in " + folder.string());
  std::ranges::sort(segments, {}, &Segment::begins_at);
  std::map<std::string, Segment*> last_of;
  for (Segment& segment : segments) {
    Segment* const before = std::exchange(last_of[segment.header.process().SerializeAsString()], &segment);
    if (before != nullptr) before->ends_by = segment.begins_at();
  }
  return segments;
}

std::vector<Segment> segments_of_run(std::vector<Segment> segments, WallTime at) {
  const auto later = std::ranges::upper_bound(segments, at, {}, &Segment::begins_at);
  const std::uint64_t boot = (later == segments.begin() ? later : later - 1)->header.process().boot();
  std::erase_if(segments, [boot](const Segment& segment) { return segment.header.process().boot() != boot; });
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
