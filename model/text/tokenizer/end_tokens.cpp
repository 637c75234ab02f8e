#include "model/text/tokenizer/end_tokens.hpp"

#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>

#include "model/text/call_markers.hpp"
#include "model/text/model_folder.hpp"

namespace baton::model {
namespace {

using nlohmann::json;
using std::filesystem::path;

// These families name some of their end tokens only in generation_config.json, which conversions often lose.
struct Family {
  std::string_view model_type;  // Or the start of one, as in qwen3_5_moe and gemma4_text.
  std::array<std::string_view, 3> end_tokens;
  std::string_view never_ends;  // Whatever the files say.
};

constexpr std::array families{
    Family{"qwen3_5", {"<|im_end|>", "<|endoftext|>"}},
    Family{"gpt_oss", {harmony::end_of_reply, harmony::end_of_call, "<|endoftext|>"}, harmony::end},
    Family{"glm_moe_dsa", {"<|user|>", "<|observation|>", "<|endoftext|>"}},
    Family{"gemma4", {"<eos>", "<turn|>", "<|tool_response>"}},
    Family{"deepseek_v32", {"<｜end▁of▁sentence｜>"}},
};

void add_listed(const json& config, const path& file, std::set<Token>& tokens) {
  // A number iterates as itself, and null as nothing.
  for (const json& id : member(config, "eos_token_id")) {
    if (!id.is_number_unsigned() || id.get<std::uint64_t>() > std::numeric_limits<Token>::max())
      throw std::runtime_error(file.string() + ": eos_token_id must be a token id or a list of token ids");
    tokens.insert(id.get<Token>());
  }
}

}  // namespace

std::vector<Token> read_end_tokens(const path& folder, const Tokenizer& tokenizer) {
  const path generation_file = folder / "generation_config.json";
  const path model_file = folder / "config.json";
  const json config = read_optional_json_object(model_file);
  std::set<Token> tokens;
  add_listed(read_optional_json_object(generation_file), generation_file, tokens);
  add_listed(config, model_file, tokens);
  add_listed(member(config, "text_config"), model_file, tokens);

  const auto find = [&](std::string_view spelling) {
    return spelling.empty() ? std::nullopt : tokenizer.find(spelling);
  };
  if (const auto token = find(read_named_tokens(folder)["eos_token"])) tokens.insert(*token);
  const json& model_type = member(config, "model_type");
  for (const Family& family : families) {
    if (!model_type.is_string() || !model_type.get<std::string>().starts_with(family.model_type)) continue;
    for (const std::string_view spelling : family.end_tokens) {
      if (const auto token = find(spelling)) tokens.insert(*token);
    }
    if (const auto token = find(family.never_ends)) tokens.erase(*token);
  }
  return {tokens.begin(), tokens.end()};
}

}  // namespace baton::model
