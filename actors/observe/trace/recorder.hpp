// The flight recorder of one process: every input and output of its cores, without users' content.
//
// Each segment starts with the cores' snapshots, so older segments can be deleted. If a write to disk fails,
// the process goes on unrecorded and tries again later.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <unordered_map>

#include "actors/observe/trace/segment.hpp"
#include "actors/runtime/actor.hpp"

namespace baton::trace {

class Recorder final : public actors::TurnRecorder {
 public:
  // `processes` is how many processes share the folder and its limit. `header` has only the fields that are
  // the same in all segments.
  Recorder(std::filesystem::path folder, std::int64_t limit_bytes, int processes, msg::SegmentHeader header);

  void run_turn(actors::Actor& actor, actors::Context& context, const actors::Message& message) override;

 private:
  class Turn;

  void keep_a_segment_open(actors::Time now);
  void begin_segment(actors::Time now);
  void fill(msg::Posted& posted, const msg::Address& peer, const actors::Message& message);
  std::uint32_t number_of(const msg::Address& address);
  std::uint32_t number_of_type(const actors::Message& message);
  std::uint32_t add_name(std::string name);
  void append(const msg::Record& record);
  void give_up(const std::exception& error);

  std::filesystem::path folder_;
  std::int64_t segment_bytes_;
  std::int64_t kept_bytes_;  // The limit, less what is set aside for the segments that are being written.
  msg::SegmentHeader header_;
  std::unordered_map<const actors::Actor*, std::string> paths_;  // The paths of the live actors.
  std::optional<SegmentWriter> segment_;
  // The index of each name record in this segment.
  std::unordered_map<std::string, std::uint32_t> addresses_;  // By path, or serialized if remote.
  std::unordered_map<const std::type_info*, std::uint32_t> types_;
  // Every turn reuses these two records, to avoid allocating.
  msg::Record input_;
  msg::Record outcome_;
  std::size_t full_at_ = 0;
  actors::Time next_try_{};
  bool has_failed_ = false;
};

}  // namespace baton::trace
