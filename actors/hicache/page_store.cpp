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

#include "actors/hicache/private_folder.hpp"
#include "model/spec/descriptor.hpp"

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

// A temporary file next to its final path, which is deleted unless it is renamed. So no reader sees a
// half-written file.
class Draft {
 public:
  Draft(const fs::path& target, std::initializer_list<std::span<const std::byte>> parts)
      : name_{target.string() + ".XXXXXX"} {
    make_private_folders(target.parent_path());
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

// Pages are spread over folders that are named by the first digits of their keys.
constexpr std::size_t spread_digits = 2;

fs::path page_file(const fs::path& folder, const msg::PageKey& key) {
  const std::string name = fmt::format("{:02x}", fmt::join(key.bytes, ""));
  return folder / name.substr(0, spread_digits) / name;
}

// A file that another user owns counts as a miss: that user may have replaced a folder above storage_dir.
bool read_page_file(const fs::path& path, const msg::PageKey& key, std::span<std::byte> page) {
  const model::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (file.get() < 0 || fstat(file.get(), &status) != 0 || status.st_uid != geteuid()) return false;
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

// The folders stay, since other hosts may be writing into them or emptying them too.
void remove_page_files(const fs::path& folder) {
  if (!fs::is_directory(folder)) return;
  for (const fs::directory_entry& spread : fs::directory_iterator(folder)) {
    if (spread.path().filename().native().size() != spread_digits || !spread.is_directory()) continue;
    for (const fs::directory_entry& file : fs::directory_iterator(spread)) fs::remove(file);
  }
}

}  // namespace

PageStore::PageStore(const fs::path& storage_dir, const std::string& own_folder, std::int64_t limit_bytes)
    : all_pages_(storage_dir / format_folder / "pages"),
      own_pages_(all_pages_ / own_folder),
      quota_(own_pages_, limit_bytes, storage_dir / format_folder / "locks" / own_folder) {}

bool PageStore::read(const msg::PageKey& key, std::span<std::byte> page) const {
  return read_page_file(page_file(own_pages_, key), key, page) ||
         read_page_file(page_file(all_pages_, key), key, page);
}

bool PageStore::mark_as_used(const msg::PageKey& key) const {
  return utimensat(AT_FDCWD, page_file(own_pages_, key).c_str(), nullptr, 0) == 0;
}

// Nothing is synced: after a power cut, the checksum detects a damaged page. ENOENT is ignored, because the
// draft is missing if another host has just emptied the folder.
void PageStore::write(const msg::PageKey& key, std::span<const std::byte> page) {
  const fs::path path = page_file(own_pages_, key);
  quota_.make_space(static_cast<std::int64_t>(header_bytes + page.size()));
  const Header header = header_of(key, page);
  const Draft draft(path, {std::as_bytes(std::span(&header, 1)), page});
  if (rename(draft.path(), path.c_str()) != 0 && errno != ENOENT) fail(path);
}

void PageStore::remove(const msg::PageKey& key) const {
  fs::remove(page_file(own_pages_, key));
  fs::remove(page_file(all_pages_, key));
}

void PageStore::remove_all() {
  quota_.force_rescan();
  remove_page_files(own_pages_);
  remove_page_files(all_pages_);
}

// If several hosts create the secret at once, the host whose link() succeeds wins, and the others read its
// secret.
std::string storage_secret(const fs::path& storage_dir) {
  const fs::path path = storage_dir / format_folder / "secret";
  // Each folder is created before it is checked, so that nobody else can create it between the two.
  for (const fs::path& folder : {storage_dir, path.parent_path()}) {
    make_private_folders(folder);
    refuse_unless_private(folder);
  }
  refuse_unless_private(path);
  std::error_code is_read_only;
  fs::permissions(path.parent_path(), fs::perms::owner_all, is_read_only);
  if (std::string secret = read_secret(path); !secret.empty()) return secret;
  std::string fresh = random_secret();
  const Draft draft(path, {std::as_bytes(std::span(fresh))});
  if (link(draft.path(), path.c_str()) == 0) return fresh;
  if (std::string secret = read_secret(path); !secret.empty()) return secret;
  if (access(path.c_str(), R_OK) != 0 && errno == EACCES) fail(path);  // The file belongs to root.
  // The existing file is damaged, or the file system has no hard links.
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
