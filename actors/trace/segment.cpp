#include "actors/trace/segment.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fstream>
#include <sstream>
#include <vector>

namespace baton::trace {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view magic = "batontr1";
constexpr std::size_t growth_bytes = 32 << 10;
constexpr std::size_t address_space = std::size_t{1} << 31;

// The checksum is written last, and is never 0. So a 0 there marks the record that a kill cut short.
struct Frame {
  std::uint32_t size = 0;
  std::uint32_t checksum = 0;
};

std::uint32_t checksum_of(const void* bytes, std::size_t size) {
  return std::max<std::uint32_t>(XXH3_64bits(bytes, size), 1);
}

void check(int error) {
  if (error != 0) throw std::system_error(error, std::generic_category());
}

model::Descriptor create_locked(const fs::path& path) {
  model::Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  check(file.get() < 0 || flock(file.get(), LOCK_EX) != 0 ? errno : 0);
  return file;
}

bool is_being_written(const fs::path& path) {
  const model::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file.get() >= 0 && flock(file.get(), LOCK_SH | LOCK_NB) != 0;
}

bool is_blank(std::string_view bytes) {
  return bytes.find_first_not_of('\0') == std::string_view::npos;
}

}  // namespace

// It gets its name only once it has its header.
SegmentWriter::SegmentWriter(const fs::path& path, const msg::SegmentHeader& header)
    : file_(create_locked(path.string() + ".new")), memory_(kernels::map_shared(file_.get(), address_space)) {
  make_room(magic.size());
  std::memcpy(memory_.get(), magic.data(), used_ = magic.size());
  msg::Record record;
  *record.mutable_header() = header;
  append(record);
  fs::rename(path.string() + ".new", path);
}

void SegmentWriter::append(const msg::Record& record) {
  Frame frame{.size = static_cast<std::uint32_t>(record.ByteSizeLong())};
  make_room(2 * sizeof frame + frame.size);
  auto* const start = reinterpret_cast<std::uint8_t*>(memory_.get() + used_);
  std::memcpy(start, &frame.size, sizeof frame.size);
  std::atomic_signal_fence(std::memory_order_release);
  record.SerializeWithCachedSizesToArray(start + sizeof frame);
  frame.checksum = checksum_of(start + sizeof frame, frame.size);
  std::atomic_signal_fence(std::memory_order_release);
  std::memcpy(start + sizeof frame.size, &frame.checksum, sizeof frame.checksum);
  used_ += sizeof frame + frame.size;
}

void SegmentWriter::finish() {
  msg::Record end;
  end.set_end(true);
  append(end);
  check(ftruncate(file_.get(), static_cast<off_t>(used_)) != 0 ? errno : 0);
}

// Blocks are allocated first, or a full disk would be a SIGBUS.
void SegmentWriter::make_room(std::size_t bytes) {
  if (used_ + bytes <= allocated_) return;
  const std::size_t wanted = (used_ + bytes + growth_bytes - 1) / growth_bytes * growth_bytes;
  check(wanted > address_space ? EFBIG : 0);
  check(
      posix_fallocate(file_.get(), static_cast<off_t>(allocated_), static_cast<off_t>(wanted - allocated_)));
  allocated_ = wanted;
}

void read_records(const fs::path& path, const std::function<bool(const msg::Record&, std::size_t)>& visit) {
  const bool is_live = is_being_written(path);
  const std::ifstream file(path, std::ios::binary);
  if (!file && !fs::exists(path)) return;
  std::ostringstream content;
  content << file.rdbuf();
  const std::string_view bytes = content.view();
  std::size_t offset = 0;
  const auto damage = [&](std::string_view what) {
    return DamagedTrace(fmt::format("{} is damaged at byte {}: {}", path.string(), offset, what));
  };
  if (!bytes.starts_with(magic)) throw damage("it does not start as a trace of format 1 does");

  msg::Record record;
  for (offset = magic.size(); !record.end();) {
    Frame frame;
    bytes.copy(reinterpret_cast<char*>(&frame), sizeof frame, offset);
    const std::size_t end = offset + sizeof frame + frame.size;
    const std::string_view body = bytes.substr(std::min(offset + sizeof frame, bytes.size()), frame.size);
    const bool is_whole = end <= bytes.size() && frame.checksum == checksum_of(body.data(), body.size());
    if (!is_whole && is_live) return;
    if (end > bytes.size()) throw damage("a record reaches past the end of the file");
    if (frame.checksum == 0 && is_blank(bytes.substr(end))) {
      if (bytes.size() % growth_bytes != 0) throw damage("the file is cut short");
      return;
    }
    if (!is_whole || !record.ParseFromArray(body.data(), static_cast<int>(body.size()))) {
      throw damage("a record does not match its checksum");
    }
    if (!visit(record, offset)) return;
    offset = end;
  }
}

void trim_segments(const fs::path& folder, std::int64_t bytes) {
  std::vector<std::tuple<fs::file_time_type, fs::path, std::int64_t>> files;
  std::int64_t total = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().find(segment_extension) == std::string::npos) continue;
    std::error_code gone;
    const auto size = static_cast<std::int64_t>(entry.file_size(gone));
    if (gone) continue;
    files.emplace_back(entry.last_write_time(gone), entry.path(), size);
    total += size;
  }
  std::ranges::sort(files);
  for (const auto& [time, path, size] : files) {
    if (total <= bytes) return;
    if (is_being_written(path)) continue;
    fs::remove(path);
    total -= size;
  }
}

}  // namespace baton::trace
