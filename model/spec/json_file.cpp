#include "model/spec/json_file.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "model/spec/small_files.hpp"

namespace baton::model {
namespace {

// Copying and printing JSON recurse.
constexpr int max_depth = 64;

std::string cause_of(const nlohmann::json::exception& error, std::string_view text) {
  if (text.empty()) return "it is empty";
  if (text.starts_with("version https://git-lfs")) return "it is a pointer of Git LFS; run `git lfs pull`";
  const std::string_view cause = error.what();
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || cause.find("UTF-8") != cause.npos) {
    return "it is not UTF-8 text; save the file as UTF-8";
  }
  return std::string(cause.substr(cause.find(' ') + 1, 200));  // Skips the library's name for the error.
}

}  // namespace

nlohmann::json parse_json_object(std::string_view text, const std::filesystem::path& file) {
  const auto limit_depth = [&](int depth, nlohmann::json::parse_event_t, nlohmann::json&) {
    if (depth > max_depth)
      throw std::runtime_error(fmt::format("{}: the JSON nests too deeply", file.string()));
    return true;
  };
  try {
    nlohmann::json value = nlohmann::json::parse(text, limit_depth);
    if (!value.is_object())
      throw std::runtime_error(fmt::format("{}: expected a JSON object", file.string()));
    return value;
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(fmt::format("{}: not valid JSON: {}", file.string(), cause_of(error, text)));
  }
}

nlohmann::json read_json_object(const std::filesystem::path& file) {
  return parse_json_object(read_small_file(file), file);
}

}  // namespace baton::model
