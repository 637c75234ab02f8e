#include "actors/hicache/page_store.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

#include <array>
#include <fstream>
#include <random>
#include <system_error>

#include "model/descriptor.hpp"

namespace baton::actors {
namespace {

namespace fs = std::filesystem;

// A new format gets a new folder, so that releases can share `storage_dir`.
constexpr const char* format_folder = "v1";
constexpr std::size_t secret_bytes = 32;

struct Header {
  std::array<char, 8> format{'b', 'a', 't', 'o', 'n', 'k', 'v', '1'};
  msg::PageKey key;
  std::uint64_t checksum = 0;

  bool operator==(const Header&) const = default;
};
static_assert(sizeof(Header) == PageStore::header_bytes);

Header header_of(const msg::PageKey& key, std::span<const std::byte> page) {
  return {.key = key, .checksum = XXH3_64bits(page.data(), page.size())};
}

[[noreturn]] void fail(const fs::path& path) {
  throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
}

void write_all(int file, std::span<const std::byte> bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file, bytes.data(), bytes.size());
    if (written < 0) fail(path);
    bytes = bytes.subspan(written);
  }
}

// A file beside its final place, which goes unless it is renamed. So no reader sees half of one.
class Draft {
 public:
  Draft(const fs::path& target, std::initializer_list<std::span<const std::byte>> parts)
      : name_{target.string() + ".XXXXXX"} {
    fs::create_directories(target.parent_path());
    model::Descriptor file(mkostemp(name_.path.data(), O_CLOEXEC));
    if (file.get() < 0) fail(target);
    for (const std::span<const std::byte> part : parts) write_all(file.get(), part, target);
    if (close(file.release()) != 0) fail(target);
  }

  const char* path() const { return name_.path.c_str(); }

 private:
  struct Name {
    std::string path;
    ~Name() { unlink(path.c_str()); }
  };

  Name name_;
};

std::string read_secret(const fs::path& path) {
  std::string secret(secret_bytes, '\0');
  return std::ifstream(path, std::ios::binary).read(secret.data(), secret_bytes) ? secret : "";
}

}  // namespace

PageStore::PageStore(const fs::path& storage_dir, std::int64_t limit_bytes)
    : folder_(storage_dir / format_folder / "pages"), quota_(folder_, limit_bytes) {}

bool PageStore::read(const msg::PageKey& key, std::span<std::byte> page) const {
  const fs::path path = path_of(key);
  const model::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) return false;
  Header header;
  const std::array parts{iovec{&header, sizeof header}, iovec{page.data(), page.size()}};
  const ssize_t bytes = readv(file.get(), parts.data(), parts.size());
  if (bytes != static_cast<ssize_t>(sizeof header + page.size()) || header != header_of(key, page)) {
    unlink(path.c_str());
    return false;
  }
  futimens(file.get(), nullptr);
  return true;
}

bool PageStore::mark_as_used(const msg::PageKey& key) const {
  return utimensat(AT_FDCWD, path_of(key).c_str(), nullptr, 0) == 0;
}

// Nothing is synced: after a power cut the checksum finds what was lost.
void PageStore::write(const msg::PageKey& key, std::span<const std::byte> page) {
  const fs::path path = path_of(key);
  quota_.make_room(static_cast<std::int64_t>(header_bytes + page.size()));
  const Header header = header_of(key, page);
  const Draft draft(path, {std::as_bytes(std::span(&header, 1)), page});
  if (rename(draft.path(), path.c_str()) != 0) fail(path);
}

fs::path PageStore::path_of(const msg::PageKey& key) const {
  const std::string name = fmt::format("{:02x}", fmt::join(key.bytes, ""));
  return folder_ / name.substr(0, 2) / name;
}

// Of hosts that come at once, the one whose link succeeds has made it.
std::string storage_secret(const fs::path& storage_dir) {
  const fs::path path = storage_dir / format_folder / "secret";
  if (std::string secret = read_secret(path); !secret.empty()) return secret;
  std::string fresh = random_secret();
  const Draft draft(path, {std::as_bytes(std::span(fresh))});
  if (link(draft.path(), path.c_str()) == 0) return fresh;
  if (std::string secret = read_secret(path); !secret.empty()) return secret;
  if (access(path.c_str(), R_OK) != 0 && errno == EACCES) fail(path);  // It is another user's.
  // It is damaged, or the file system has no links.
  if (rename(draft.path(), path.c_str()) != 0) fail(path);
  return fresh;
}

std::string random_secret() {
  std::random_device device;
  std::string secret(secret_bytes, '\0');
  for (char& byte : secret) byte = static_cast<char>(device());
  return secret;
}

}  // namespace baton::actors
