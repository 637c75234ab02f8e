#include "model/text/tokenizer/tokenizer_config.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <utility>

#include "model/text/model_folder.hpp"

namespace baton::model {
namespace {

using nlohmann::json;

class TokenAdder {
 public:
  explicit TokenAdder(TokenizerFile& file) : file_(file) {
    for (const auto& entry : file.model.vocabulary()) next_id_ = std::max(next_id_, entry.second + 1);
    for (std::size_t place = 0; place < file.added_tokens.size(); ++place) {
      places_.emplace(file.added_tokens[place].content, place);
      next_id_ = std::max(next_id_, file.added_tokens[place].id + 1);
    }
  }

  std::optional<Token> find(const std::string& content) const {
    const auto place = places_.find(content);
    return place == places_.end() ? file_.model.find(content) : file_.added_tokens[place->second].id;
  }

  // A token that is known keeps its id, and any other gets the next.
  void add_or_replace(AddedToken token) {
    const std::optional<Token> id = find(token.content);
    token.id = id ? *id : next_id_++;
    const auto [place, is_new] = places_.emplace(token.content, file_.added_tokens.size());
    if (is_new) file_.added_tokens.emplace_back();
    file_.added_tokens[place->second] = std::move(token);
  }

  // Lets a text spell a special token that is only in the vocabulary.
  void make_special(const std::string& content) {
    if (!places_.contains(content) && find(content)) {
      add_or_replace({.content = content, .normalized = false, .special = true});
    }
  }

 private:
  TokenizerFile& file_;
  std::unordered_map<std::string, std::size_t> places_;  // Among the added tokens.
  Token next_id_ = 0;
};

// In the order of their ids.
std::map<long, AddedToken> read_listed_tokens(const json& config) {
  std::map<long, AddedToken> tokens;
  for (const auto& entry : member(config, "added_tokens_decoder").items()) {
    const json& token = entry.value();
    if (!member(token, "content").is_string()) continue;
    const auto is = [&](const char* flag) { return member(token, flag) == true; };
    tokens[std::strtol(entry.key().c_str(), nullptr, 10)] = {
        .content = token["content"],
        .single_word = is("single_word"),
        .lstrip = is("lstrip"),
        .rstrip = is("rstrip"),
        .normalized = member(token, "normalized").is_null() ? !is("special") : is("normalized"),
        .special = is("special")};
  }
  return tokens;
}

// transformers 4 obeyed add_bos_token, whatever the post-processor said, and SGLang still does. DeepSeek-V3
// and R1 rely on that. Llama's class and its like add BOS by default, and Qwen's class has no such setting.
bool asks_for_bos(const json& config) {
  const json& named = member(config, "tokenizer_class");
  const std::string name = named.is_string() ? named.get<std::string>() : "";
  const json& flag = member(config, "add_bos_token");
  if (!flag.is_null()) return flag == true && !name.starts_with("Qwen");
  return name.starts_with("Llama") || name.starts_with("CodeLlama") || name.starts_with("Gemma") ||
         name.starts_with("Cohere");
}

}  // namespace

void apply_tokenizer_config(const std::filesystem::path& folder, TokenizerFile& file) {
  const json config = read_optional_json_object(folder / "tokenizer_config.json");
  std::map<std::string, std::string> named = read_named_tokens(folder);
  TokenAdder adder(file);
  for (auto& entry : read_listed_tokens(config)) adder.add_or_replace(std::move(entry.second));
  for (const auto& entry : named) adder.make_special(entry.second);
  for (const char* list : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const json& token : member(config, list)) {
      if (token.is_string()) adder.make_special(token);
    }
  }

  const std::optional<Token> bos = asks_for_bos(config) ? adder.find(named["bos_token"]) : std::nullopt;
  std::vector<Token>& before = file.frame.before;
  if (bos && std::ranges::count(before, *bos) == 0) before.insert(before.begin(), *bos);
}

}  // namespace baton::model
