// The flight recorder of one process: every input and output of its cores, without users' content.
//
// Each segment starts with their snapshots, so older ones can go. If the disk refuses, the process goes on
// unrecorded and tries again later.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <unordered_map>

#include "actors/observe/trace/segment.hpp"
#include "actors/runtime/actor.hpp"

namespace baton::trace {

class Recorder final : public actors::Witness {
 public:
  // `processes` share the folder and its limit. `header` lacks what differs between segments.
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
  std::int64_t kept_bytes_;  // Of the limit, what is not set aside for the segments that are being written.
  msg::SegmentHeader header_;
  std::unordered_map<const actors::Actor*, std::string> paths_;  // Of those that live.
  std::optional<SegmentWriter> segment_;
  // The numbers of this segment's names.
  std::unordered_map<std::string, std::uint32_t> addresses_;  // By path in this process, and else serialized.
  std::unordered_map<const std::type_info*, std::uint32_t> types_;
  // Every turn fills these again, so they keep their memory.
  msg::Record input_;
  msg::Record outcome_;
  std::size_t full_at_ = 0;
  actors::Time next_try_{};
  bool has_failed_ = false;
};

}  // namespace baton::trace
