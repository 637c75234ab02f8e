#include "config/path.hpp"

#include <cstdlib>

namespace baton::config {

namespace fs = std::filesystem;

fs::path resolve(const fs::path& path, const fs::path& config_file) {
  const char* home = std::getenv("HOME");
  if (home != nullptr && *path.begin() == "~")
    return (home / path.lexically_relative("~")).lexically_normal();
  std::error_code ignored;
  const fs::path folder = fs::absolute(config_file).parent_path();
  const fs::path real_folder = fs::weakly_canonical(folder, ignored);  // So that ".." is its real parent.
  return ((real_folder.empty() ? folder : real_folder) / path).lexically_normal();
}

}  // namespace baton::config
