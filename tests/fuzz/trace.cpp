// The flight recorder's segments. An input is four bytes that choose a fault of the disk, and then records
// with a separator between them. Each record gets its size and checksum, so that mutations reach the reader.
#include <google/protobuf/stubs/logging.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <limits>

#include "actors/observe/trace/reader.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/model/text/scratch_folder.hpp"

namespace baton::fuzz {
namespace {

using Records = std::vector<std::string>;
using Sample = std::array<msg::Record, 8>;

constexpr std::string_view separator = "\f\f\f";
constexpr std::size_t padded_bytes = 32 << 10;

// As docs/traces.md gives the format.
std::string file_of(const Records& records) {
  std::string file = "batontr1";
  for (const std::string& record : records) {
    const std::array frame{static_cast<std::uint32_t>(record.size()),
                           std::max<std::uint32_t>(XXH3_64bits(record.data(), record.size()), 1)};
    file.append(reinterpret_cast<const char*>(frame.data()), sizeof frame).append(record);
  }
  return file;
}

struct Fault {
  enum Kind : std::uint8_t { none, killed_between_records, cut, zeroed_tail, changed_byte, kinds };

  explicit Fault(std::string_view& input)
      : kind(take_byte(input) % kinds), place(take_byte(input)), mask(take_byte(input)) {
    place += std::size_t{take_byte(input)} << 8;
  }

  std::string apply(std::string file) const {
    if (kind == changed_byte) file[place % file.size()] ^= static_cast<char>(mask);
    if (kind == cut || kind == zeroed_tail) file.resize(place % file.size());
    if (kind == zeroed_tail || kind == killed_between_records) {
      file.resize((file.size() / padded_bytes + 1) * padded_bytes);
    }
    return file;
  }

  int kind;
  std::size_t place;
  std::uint8_t mask;
};

// Whatever the fault, those that are read are the first that were written.
void check_records(const std::filesystem::path& path, const Records& written, const Fault& fault) {
  std::size_t count = 0;
  bool has_ended = false;
  trace::read_records(path, [&](const msg::Record& record, std::size_t) {
    msg::Record expected;
    require(count < written.size() && expected.ParseFromString(written[count++]), "no record is made up");
    require(record.SerializeAsString() == expected.SerializeAsString(), "a record reads as it was written");
    has_ended = record.end();
  });
  if (fault.kind > Fault::killed_between_records) return;
  require(has_ended || count == written.size(), "no record is lost in silence");
}

void check_message(const trace::Recorded& message) {
  try {
    const std::string text = message.text();
    require(text.starts_with(message.short_type()), "a message's text starts with its type");
    require(text.find('\n') == std::string::npos, "a message's text is one line");
  } catch (const trace::DamagedTrace& error) {
    require(mentions(error, "this build cannot read"), "a message is refused for its type or body");
  }
}

void check_turns(const trace::Segment& segment) {
  std::size_t last_offset = 0;
  const auto check_turn = [&](const trace::Turn& turn) {
    require(turn.offset > std::exchange(last_offset, turn.offset), "turns come once, in order");
    require(turn.wall_time - turn.time == trace::WallTime(segment.header.origin()), "the two clocks agree");
    require(trace::format_time(turn.wall_time).size() == 26, "a time prints as the log gives it");
    check_message(turn.input);
    std::ranges::for_each(turn.outputs, check_message);
  };
  trace::read_segment(segment, check_turn, check_message);
}

Verdict check_trace(std::string_view input) {
  const google::protobuf::LogSilencer silencer;
  const Fault fault(input);
  Records records;
  while (!input.empty()) records.emplace_back(take_until(input, separator));
  const model::ScratchFolder folder;
  const std::filesystem::path path = folder.path() / "1.trace";
  folder.write(path.filename(), fault.apply(file_of(records)));
  try {
    check_records(path, records, fault);
    const auto segments = trace::segments_of_run(trace::list_segments(folder.path()));
    require(segments.size() == 1, "the segment is listed");
    require(trace::whole_from(segments) == segments.front().begins_at(), "a run is whole from its segment");
    check_turns(segments.front());
  } catch (const trace::DamagedTrace& error) {
    require(mentions(error, path.string() + " is damaged"), "a refusal names its file");
    return Verdict::refused;
  }
  return Verdict::accepted;
}

void fill(msg::Posted& posted, std::uint32_t type, const actors::Message& message) {
  posted.set_type(type);
  posted.set_body(message.SerializeAsString());
}

// A header, three names, a snapshot, a whole turn, and one in which the process died.
Sample sample() {
  msg::Address actor;
  actor.mutable_process()->set_name("front");
  actor.set_path("front/router");
  msg::LogLine line;
  line.set_line("a line");

  Sample records;
  msg::SegmentHeader& header = *records[0].mutable_header();
  *header.mutable_process() = actor.process();
  header.set_origin(1'772'460'450'113'207);
  header.set_begins_at(500);
  header.set_config_text("[model]");
  header.mutable_layout()->add_streams()->set_layers(2);
  records[1].set_name(actor.SerializeAsString());
  records[2].set_name(line.GetTypeName());
  records[3].set_name(header.GetTypeName());
  fill(*records[4].mutable_snapshot(), 2, header);
  records[5].mutable_input()->set_time(1'000'000'000'000);
  fill(*records[5].mutable_input()->mutable_message(), 1, line);
  fill(*records[6].mutable_outcome()->add_outputs(), 1, line);
  records[6].mutable_outcome()->add_randoms(7);
  records[7] = records[5];
  return records;
}

std::string input_of(const Sample& records, char fault = Fault::killed_between_records) {
  std::string input{fault, 0, 0, 1};
  for (const msg::Record& record : records) input.append(record.SerializeAsString()).append(separator);
  return input;
}

std::vector<std::string> trace_seeds() {
  msg::Record end;
  end.set_end(true);
  std::vector<std::string> inputs{input_of(sample())};
  for (const char fault : {Fault::none, Fault::changed_byte, Fault::zeroed_tail}) {
    inputs.push_back(input_of(sample(), fault) + end.SerializeAsString());
  }
  return inputs;
}

std::vector<std::string> findings() {
  constexpr std::int64_t latest = std::numeric_limits<std::int64_t>::max();
  std::vector<Sample> samples(4, sample());
  samples[0][2].set_name(std::string("baton\0", 6));
  samples[1][0].mutable_header()->set_origin(latest);
  samples[2][0].mutable_header()->set_begins_at(latest);
  samples[3][5].mutable_input()->set_time(latest);
  std::vector<std::string> inputs;
  for (const Sample& records : samples) inputs.push_back(input_of(records));
  return inputs;
}

}  // namespace

Target trace_target() {
  return {
      .check = check_trace,
      .seeds = trace_seeds(),
      .words = words_of("\f\f\f baton.msg. Address Process Record Content Vitals SetAlarm google.protobuf. "
                        "\xFF\xFF\xFF\xFF\x0F \xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x7F "
                        "\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"),
      .findings = findings()};
}

}  // namespace baton::fuzz
