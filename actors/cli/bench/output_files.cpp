#include "actors/cli/bench/output_files.hpp"

#include <fmt/core.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <stdexcept>

namespace baton::bench {
namespace {

namespace fs = std::filesystem;

std::runtime_error cannot_write(const std::string& path) {
  return std::runtime_error(fmt::format("cannot write {}: {}", path, std::strerror(errno)));
}

void check_output(const std::string& path, const std::vector<std::string>& others) {
  std::error_code ignored;
  const bool existed = fs::exists(fs::symlink_status(path, ignored));
  if (!std::ofstream(path, std::ios::app)) throw cannot_write(path);
  bool is_shared = false;
  for (const std::string& other : others) is_shared |= fs::equivalent(path, other, ignored);
  if (!existed) fs::remove(path, ignored);
  if (is_shared) throw std::runtime_error(fmt::format("cannot write {}: another flag names it too", path));
}

}  // namespace

void check_output_files(const Options& options) {
  std::vector<std::string> others = options.compare;
  others.push_back(options.trace);
  for (const std::string& path : {options.json_file, options.plot_file}) {
    if (!path.empty()) check_output(path, others);
    others.push_back(path);
  }
}

void write_file(const std::string& path, const std::string& content) {
  if (!(std::ofstream(path) << content << std::flush)) throw cannot_write(path);
}

}  // namespace baton::bench
