#include "actors/hicache/page_quota.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <system_error>

namespace baton::actors {
namespace {

namespace fs = std::filesystem;

constexpr int stocks_per_turnover = 16;

struct Status {
  std::int64_t used_at;
  std::int64_t bytes;
};

std::optional<Status> status_of(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return Status{status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec, status.st_size};
}

}  // namespace

PageQuota::PageQuota(fs::path folder, std::int64_t limit_bytes)
    : folder_(std::move(folder)), limit_bytes_(limit_bytes) {}

void PageQuota::make_room(std::int64_t bytes) {
  if (bytes_until_stock_ <= 0) take_stock();
  while (bytes_ > 0 && bytes_ + bytes > limit_bytes_) files_.empty() ? take_stock() : remove_oldest();
  bytes_ += bytes;
  bytes_until_stock_ -= bytes;
}

// What a crash left half-written counts like any other file, and goes when it is the oldest.
void PageQuota::take_stock() {
  fs::create_directories(folder_);
  bytes_until_stock_ = 0;
  files_.clear();
  bytes_ = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder_)) {
    if (const auto status = status_of(entry.path())) {
      files_.push_back({status->used_at, status->bytes, entry.path()});
      bytes_ += status->bytes;
    }
  }
  std::ranges::sort(files_, std::greater(), &File::used_at);
  bytes_until_stock_ = limit_bytes_ / stocks_per_turnover;
}

// One that was used since the listing stays.
void PageQuota::remove_oldest() {
  const File oldest = std::move(files_.back());
  files_.pop_back();
  const auto status = status_of(oldest.path);
  if (status && status->used_at != oldest.used_at) return;
  fs::remove(oldest.path);
  bytes_ -= oldest.bytes;
}

}  // namespace baton::actors
