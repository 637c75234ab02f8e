// Writes and reads a segment, which is one file of a trace. Each record is a size, a checksum and a
// msg::Record. docs/traces.md gives the format.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/mapping.hpp"
#include "messages/trace.pb.h"
#include "model/spec/descriptor.hpp"

namespace baton::trace {

// Writes through a shared mapping of the file, so a record needs no system call, and survives a crash as soon
// as it is written. Every call may throw std::system_error.
class SegmentWriter {
 public:
  SegmentWriter(const std::filesystem::path& path, const msg::SegmentHeader& header);

  void append(const msg::Record& record);
  void finish();
  std::size_t size() const { return used_; }

 private:
  void make_space(std::size_t bytes);

  model::Descriptor file_;
  kernels::Mapping memory_;
  std::size_t used_ = 0;
  std::size_t allocated_ = 0;
};

// what() names the file and the offset of the damage.
class DamagedTrace : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Nullopt if the file has been removed. For such a file, read_records() visits nothing.
std::optional<msg::SegmentHeader> read_header(const std::filesystem::path& path);
// Calls `visit` with each whole record and its offset.
void read_records(const std::filesystem::path& path,
                  const std::function<void(const msg::Record&, std::size_t)>& visit);

// The names of the segments directly in this folder, sorted.
std::vector<std::string> segment_names(const std::filesystem::path& folder);
// The file's bytes as they would be if its writer had been killed just now.
std::optional<std::string> copy_of_segment(const std::filesystem::path& path);
std::uint64_t digest_of(std::string_view copy);

// Removes the oldest segments that are not being written, until the folder holds at most `bytes`.
void trim_segments(const std::filesystem::path& folder, std::int64_t bytes);

inline constexpr const char* segment_extension = ".trace";

}  // namespace baton::trace
