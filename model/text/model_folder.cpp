#include "model/text/model_folder.hpp"

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "model/text/utf8.hpp"

namespace baton::model {

using nlohmann::json;

std::string read_text_file(const std::filesystem::path& path) {
  std::string text(without_byte_order_mark(read_small_file(path)));
  if (!is_valid_utf8(text)) throw std::runtime_error(path.string() + " is not UTF-8 text; save it as UTF-8");
  return text;
}

json read_optional_json_object(const std::filesystem::path& path) {
  return has_small_file(path) ? read_json_object(path) : json::object();
}

const json& member(const json& object, const char* key) {
  static const json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

std::map<std::string, std::string> read_named_tokens(const std::filesystem::path& folder) {
  json config = read_optional_json_object(folder / "tokenizer_config.json");
  // transformers lets special_tokens_map.json win only over a config of the older kind.
  if (!config.contains("added_tokens_decoder")) {
    config.update(read_optional_json_object(folder / "special_tokens_map.json"));
  }
  std::map<std::string, std::string> tokens;
  for (const auto& [name, token] : config.items()) {
    const json& spelling = token.is_object() ? member(token, "content") : token;
    if (name.ends_with("_token") && spelling.is_string()) tokens[name] = spelling.get<std::string>();
  }
  return tokens;
}

}  // namespace baton::model
