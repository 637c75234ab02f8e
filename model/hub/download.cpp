#include "model/hub/download.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <iostream>
#include <vector>

#include "model/hub/progress.hpp"
#include "model/hub/retry.hpp"

namespace baton::model {
namespace {

namespace fs = std::filesystem;

class WritableFile {
 public:
  explicit WritableFile(fs::path path) : path_(std::move(path)) {
    fs::create_directories(path_.parent_path());
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    check(descriptor_ >= 0);
  }
  WritableFile(const WritableFile&) = delete;
  WritableFile& operator=(const WritableFile&) = delete;
  ~WritableFile() { close(descriptor_); }

  std::uint64_t size() const { return fs::file_size(path_); }
  void sync() const { check(fsync(descriptor_) == 0); }

  // Locks last until the file is closed, or the process ends.
  bool try_lock() const { return flock(descriptor_, LOCK_EX | LOCK_NB) == 0; }
  void lock() const { check(flock(descriptor_, LOCK_EX) == 0); }

  void write(std::uint64_t offset, std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
      check(written > 0);
      offset += written;
      bytes.remove_prefix(written);
    }
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) throw fs::filesystem_error("write", path_, {errno, std::generic_category()});
  }

  fs::path path_;
  int descriptor_ = -1;
};

std::string sha256_of(const fs::path& path) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  EVP_DigestInit_ex(hash.get(), EVP_sha256(), nullptr);
  std::ifstream stream(path, std::ios::binary);
  std::vector<char> block(1 << 20);
  while (stream) {
    stream.read(block.data(), std::ssize(block));
    EVP_DigestUpdate(hash.get(), block.data(), stream.gcount());
  }
  std::array<unsigned char, 32> digest{};
  EVP_DigestFinal_ex(hash.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

bool is_intact(const fs::path& path, const RemoteFile& file) {
  if (file.size && fs::file_size(path) != *file.size) return false;
  const bool etag_is_sha256 = file.etag.size() == 64;
  return !etag_is_sha256 || sha256_of(path) == file.etag;
}

// Returns whether the server has sent all it has. A broken transfer is a failure only if it added nothing.
bool fetch_more(HubClient& client, const RemoteFile& file, const WritableFile& partial,
                ProgressBar& progress) {
  const std::uint64_t start = partial.size();
  if (file.size && start >= *file.size) return true;
  const HubClient::Sink write = [&](std::uint64_t offset, std::string_view bytes) {
    if (file.size && offset + bytes.size() > *file.size) {
      throw std::runtime_error(fmt::format("the hub sent more of {} than its stated size", file.name));
    }
    partial.write(offset, bytes);
    progress.show(offset + bytes.size());
  };
  try {
    client.fetch(file, file.size ? start : 0, write);
  } catch (const TransientHubError&) {
    if (partial.size() == start) throw;
    return false;
  }
  return true;
}

void fetch_rest(HubClient& client, const RemoteFile& file, const fs::path& path) {
  const WritableFile partial(path);
  ProgressBar progress(file.name, file.size, partial.size());
  bool has_ended = false;
  while (!has_ended) has_ended = with_retries([&] { return fetch_more(client, file, partial, progress); });
  partial.sync();  // A blob is never checked again, so it must be on disk before it has its name.
}

}  // namespace

void download_blob(HubClient& client, const RemoteFile& file, const fs::path& blob, const fs::path& lock) {
  const WritableFile lock_file(lock);
  if (!lock_file.try_lock()) {
    std::cerr << "Waiting for another download of " + file.name + "\n";
    lock_file.lock();
  }

  const fs::path partial = blob.string() + ".incomplete";
  while (!fs::exists(blob)) {
    // In a resumed file the damage may be from an earlier run, so a fresh try is worth it.
    const bool is_resumed = fs::exists(partial);
    fetch_rest(client, file, partial);
    if (is_intact(partial, file)) return fs::rename(partial, blob);
    fs::remove(partial);
    if (!is_resumed) {
      throw std::runtime_error(
          fmt::format("{} arrived damaged (its size or SHA-256 is wrong) and was discarded", file.name));
    }
  }
}

}  // namespace baton::model
