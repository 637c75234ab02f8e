// Reads the text and JSON files of a model's folder. Errors name the file.
#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "model/spec/json_file.hpp"
#include "model/spec/small_files.hpp"

namespace baton::model {

// Without its byte-order mark.
std::string read_text_file(const std::filesystem::path& path);

// An empty object if there is no such file.
nlohmann::json read_optional_json_object(const std::filesystem::path& path);

// Null if the key is absent: these files mean the same by both.
const nlohmann::json& member(const nlohmann::json& object, const char* key);

// The spellings of bos_token, eos_token and the like, by those names.
std::map<std::string, std::string> read_named_tokens(const std::filesystem::path& folder);

}  // namespace baton::model
