// One file of a trace: records of a size, a checksum and a msg::Record. docs/traces.md gives the format.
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

// Writes through shared memory, so a record outlives its process from the moment that it is written, and
// costs no system call. Every call throws std::system_error.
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

// Its message names the file and the byte.
class DamagedTrace : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A file that has been removed has neither.
std::optional<msg::SegmentHeader> read_header(const std::filesystem::path& path);
// Calls `visit` with each whole record and its offset.
void read_records(const std::filesystem::path& path,
                  const std::function<void(const msg::Record&, std::size_t)>& visit);

// Of the files in this very folder, in order.
std::vector<std::string> segment_names(const std::filesystem::path& folder);
// As the file would be, had its writer been killed just now.
std::optional<std::string> copy_of_segment(const std::filesystem::path& path);
std::uint64_t digest_of(std::string_view copy);

// Removes the oldest segments that nobody writes, until the folder holds no more than this.
void trim_segments(const std::filesystem::path& folder, std::int64_t bytes);

inline constexpr const char* segment_extension = ".trace";

}  // namespace baton::trace
