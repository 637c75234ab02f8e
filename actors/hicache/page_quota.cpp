#include "actors/hicache/page_quota.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <system_error>

#include "actors/hicache/private_folder.hpp"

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

PageQuota::PageQuota(fs::path folder, std::int64_t limit_bytes, fs::path lock_file)
    : folder_(std::move(folder)),
      own_limit_bytes_(limit_bytes),
      limit_bytes_(limit_bytes),
      lock_file_(std::move(lock_file)) {}

// The lock file stays empty. Each user of the folder holds a read lock on the file's first N bytes, where N
// is that user's limit.
void PageQuota::announce() {
  try {
    make_private_folders(lock_file_.parent_path());
  } catch (const std::system_error&) {
    return;  // The first write reports the error.
  }
  lock_.emplace(open(lock_file_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  struct flock range = {.l_type = F_RDLCK, .l_len = own_limit_bytes_};
  fcntl(lock_->get(), F_OFD_SETLK, &range);
}

std::int64_t PageQuota::largest_limit() const {
  std::int64_t largest = own_limit_bytes_;
  while (lock_) {
    struct flock beyond = {.l_type = F_WRLCK, .l_start = largest};
    if (fcntl(lock_->get(), F_OFD_GETLK, &beyond) != 0 || beyond.l_type == F_UNLCK || beyond.l_len == 0)
      break;
    largest = beyond.l_start + beyond.l_len;
  }
  return largest;
}

void PageQuota::make_space(std::int64_t bytes) {
  if (bytes_until_rescan_ <= 0) rescan();
  while (bytes_ > 0 && bytes_ + bytes > limit_bytes_) files_.empty() ? rescan() : remove_oldest();
  bytes_ += bytes;
  bytes_until_rescan_ -= bytes;
}

// A half-written file from a crash counts like any other file, and is removed when it is the oldest.
void PageQuota::rescan() {
  make_private_folders(folder_);
  limit_bytes_ = largest_limit();
  bytes_until_rescan_ = 0;
  files_.clear();
  bytes_ = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder_)) {
    if (const auto status = status_of(entry.path())) {
      files_.push_back({status->used_at, status->bytes, entry.path()});
      bytes_ += status->bytes;
    }
  }
  std::ranges::sort(files_, std::greater(), &File::used_at);
  bytes_until_rescan_ = own_limit_bytes_ / stocks_per_turnover;
}

// A file that was used after the listing is kept.
void PageQuota::remove_oldest() {
  const File oldest = std::move(files_.back());
  files_.pop_back();
  const auto status = status_of(oldest.path);
  if (status && status->used_at != oldest.used_at) return;
  fs::remove(oldest.path);
  bytes_ -= oldest.bytes;
}

}  // namespace baton::actors
