// The flight recorder of one process: every input and output of its cores, without users' content.
//
// Each segment starts with their snapshots, so older ones can go. If the disk refuses, the process goes on
// unrecorded and tries again later.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "actors/runtime/actor.hpp"
#include "actors/trace/segment.hpp"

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
  std::uint32_t number_of(std::string name);
  void append(const msg::Record& record);
  void give_up(const std::exception& error);

  std::filesystem::path folder_;
  std::int64_t segment_bytes_;
  std::int64_t kept_bytes_;  // Of the limit, what is not set aside for the segments that are being written.
  msg::SegmentHeader header_;
  std::map<std::string, const actors::Actor*> actors_;  // By path.
  std::optional<SegmentWriter> segment_;
  std::unordered_map<std::string, std::uint32_t> names_;
  std::size_t full_at_ = 0;
  actors::Time next_try_{};
  bool has_failed_ = false;
};

}  // namespace baton::trace
