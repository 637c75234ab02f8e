// Reads a checkpoint's small JSON files.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace baton::model {

// Both throw std::runtime_error, naming the file, unless it is a JSON object of a sane size and depth.
nlohmann::json read_json_object(const std::filesystem::path& file);
nlohmann::json parse_json_object(std::string_view text, const std::filesystem::path& file);

}  // namespace baton::model
