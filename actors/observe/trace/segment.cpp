#include "actors/observe/trace/segment.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <fstream>
#include <vector>

namespace baton::trace {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view magic = "batontr1";
constexpr std::size_t growth_bytes = 32 << 10;
constexpr std::size_t address_space = std::size_t{1} << 31;

// The checksum is written last, and is never 0. So a checksum of 0 marks a record that a kill cut short.
struct Frame {
  std::uint32_t size = 0;
  std::uint32_t checksum = 0;
};

std::uint32_t checksum_of(const void* bytes, std::size_t size) {
  return std::max<std::uint32_t>(XXH3_64bits(bytes, size), 1);
}

std::size_t in_whole_growths(std::size_t bytes) {
  return (bytes + growth_bytes - 1) / growth_bytes * growth_bytes;
}

// Readers add these times and print them as dates, so the times must be in range.
bool has_possible_times(const msg::Record& record) {
  constexpr std::int64_t farthest = 10'000'000'000'000'000;  // Microseconds: 317 years.
  const std::array times{record.header().origin(), record.header().begins_at(), record.input().time()};
  return std::ranges::all_of(times, [](std::int64_t time) { return time >= -farthest && time <= farthest; });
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

// Steps through the records of a file's first bytes.
class Cursor {
 public:
  static std::optional<Cursor> open(const fs::path& path, std::size_t most_bytes) {
    Cursor cursor(path);
    std::error_code gone;
    const std::size_t size = fs::file_size(path, gone);
    std::ifstream file(path, std::ios::binary);
    if (!file && !fs::exists(path)) return std::nullopt;
    if (!file || gone) throw std::runtime_error("cannot read " + path.string());
    cursor.bytes_.resize(std::min(size, most_bytes));
    cursor.bytes_.resize(file.read(cursor.bytes_.data(), std::ssize(cursor.bytes_)).gcount());
    if (!cursor.bytes_.starts_with(magic))
      throw cursor.damage("it does not start as a trace of format 1 does");
    cursor.offset_ = magic.size();
    return cursor;
  }

  std::size_t offset() const { return offset_; }
  std::string bytes_so_far() const { return bytes_.substr(0, offset_); }

  // False at the point where the writer was killed, or that a live writer has reached.
  bool next(msg::Record& record) {
    const Frame frame = frame_at(offset_);
    const std::size_t end = offset_ + sizeof frame + frame.size;
    if (is_whole(offset_) &&
        record.ParseFromArray(&bytes_[offset_ + sizeof frame], static_cast<int>(frame.size))) {
      if (!has_possible_times(record)) throw damage("a time is out of range");
      offset_ = end;
      return true;
    }
    if (is_live_ && (frame.checksum == 0 || !is_whole(end))) return false;
    if (end > bytes_.size()) throw damage("a record reaches past the end of the file");
    const bool is_last = frame.checksum == 0 && bytes_.find_first_not_of('\0', end) == std::string::npos;
    if (!is_last) throw damage("a record does not match its checksum");
    if (bytes_.size() % growth_bytes != 0) throw damage("the file is cut short");
    return false;
  }

  DamagedTrace damage(std::string_view what) const {
    return DamagedTrace(fmt::format("{} is damaged at byte {}: {}", path_.string(), offset_, what));
  }

 private:
  explicit Cursor(fs::path path) : path_(std::move(path)), is_live_(is_being_written(path_)) {}

  Frame frame_at(std::size_t offset) const {
    Frame frame;
    bytes_.copy(reinterpret_cast<char*>(&frame), sizeof frame, std::min(offset, bytes_.size()));
    return frame;
  }

  bool is_whole(std::size_t offset) const {
    const Frame frame = frame_at(offset);
    const std::size_t body = offset + sizeof frame;
    return body + frame.size <= bytes_.size() && frame.checksum == checksum_of(&bytes_[body], frame.size);
  }

  fs::path path_;
  bool is_live_;
  std::string bytes_;
  std::size_t offset_ = 0;
};

}  // namespace

// The file gets its final name only once its header is written.
SegmentWriter::SegmentWriter(const fs::path& path, const msg::SegmentHeader& header)
    : file_(create_locked(path.string() + ".new")), memory_(kernels::map_shared(file_.get(), address_space)) {
  make_space(magic.size());
  std::memcpy(memory_.get(), magic.data(), used_ = magic.size());
  msg::Record record;
  *record.mutable_header() = header;
  append(record);
  fs::rename(path.string() + ".new", path);
}

void SegmentWriter::append(const msg::Record& record) {
  Frame frame{.size = static_cast<std::uint32_t>(record.ByteSizeLong())};
  make_space(2 * sizeof frame + frame.size);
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

// Blocks are allocated before they are written, or a full disk would cause a SIGBUS.
void SegmentWriter::make_space(std::size_t bytes) {
  if (used_ + bytes <= allocated_) return;
  const std::size_t wanted = in_whole_growths(used_ + bytes);
  check(wanted > address_space ? EFBIG : 0);
  check(
      posix_fallocate(file_.get(), static_cast<off_t>(allocated_), static_cast<off_t>(wanted - allocated_)));
  // One call costs less than a fault for each page. If the kernel is too old for it, the faults come later.
  madvise(memory_.get() + allocated_, wanted - allocated_, MADV_POPULATE_WRITE);
  allocated_ = wanted;
}

std::optional<msg::SegmentHeader> read_header(const fs::path& path) {
  constexpr std::size_t longest_header = 1 << 20;
  std::optional<Cursor> cursor = Cursor::open(path, longest_header);
  if (!cursor) return std::nullopt;
  msg::Record record;
  if (!cursor->next(record) || !record.has_header()) throw cursor->damage("it has no header");
  return record.header();
}

void read_records(const fs::path& path, const std::function<void(const msg::Record&, std::size_t)>& visit) {
  std::optional<Cursor> cursor = Cursor::open(path, address_space);
  for (msg::Record record; cursor && !record.end();) {
    const std::size_t offset = cursor->offset();
    if (!cursor->next(record)) return;
    visit(record, offset);
  }
}

std::vector<std::string> segment_names(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, missing)) {
    if (entry.path().extension() == segment_extension) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::optional<std::string> copy_of_segment(const fs::path& path) {
  std::optional<Cursor> cursor = Cursor::open(path, address_space);
  if (!cursor) return std::nullopt;
  for (msg::Record record; cursor->next(record);) {
    if (record.end()) return cursor->bytes_so_far();
  }
  std::string bytes = cursor->bytes_so_far();
  bytes.resize(in_whole_growths(bytes.size() + sizeof(Frame)));
  return bytes;
}

std::uint64_t digest_of(std::string_view copy) {
  return XXH3_64bits(copy.data(), copy.size());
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
