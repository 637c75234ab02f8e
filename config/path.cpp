#include "config/path.hpp"

#include <utf8proc.h>

#include <cstdlib>
#include <memory>

namespace baton::config {
namespace {

namespace fs = std::filesystem;

fs::path absolute_path(const fs::path& path, const fs::path& config_file) {
  const char* home = std::getenv("HOME");
  if (home != nullptr && *path.begin() == "~")
    return (home / path.lexically_relative("~")).lexically_normal();
  std::error_code ignored;
  const fs::path folder = fs::absolute(config_file).parent_path();
  const fs::path real_folder = fs::weakly_canonical(folder, ignored);  // So that ".." is its real parent.
  return ((real_folder.empty() ? folder : real_folder) / path).lexically_normal();
}

// A keyboard gives é as one character, and macOS names files with an e and an accent. They look the same.
fs::path spelling_on_disk(const fs::path& folder, const fs::path& name) {
  std::error_code ignored;
  if (fs::exists(folder / name, ignored)) return name;
  for (const auto normalize : {utf8proc_NFC, utf8proc_NFD}) {
    const std::unique_ptr<char, decltype(&std::free)> other(
        reinterpret_cast<char*>(normalize(reinterpret_cast<const utf8proc_uint8_t*>(name.c_str()))),
        std::free);
    if (other != nullptr && fs::exists(folder / other.get(), ignored)) return other.get();
  }
  return name;
}

}  // namespace

fs::path resolve(const fs::path& path, const fs::path& config_file) {
  fs::path found;
  for (const fs::path& name : absolute_path(path, config_file)) found /= spelling_on_disk(found, name);
  return found;
}

}  // namespace baton::config
