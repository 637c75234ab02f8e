#include "model/text/tokenizer/generation_defaults.hpp"

#include <doctest/doctest.h>

#include "tests/model/text/scratch_folder.hpp"

namespace baton::model {
namespace {

using doctest::Contains;

GenerationDefaults read(const ScratchFolder& folder) {
  folder.write(
      "tokenizer.json",
      R"({"model": {"vocab": {"a": 0, "</s>": 1}, "merges": []}, "decoder": {"type": "ByteLevel"}})");
  return read_generation_defaults(folder.path(), Tokenizer(folder.path()));
}

GenerationDefaults read(std::string_view generation_config) {
  const ScratchFolder folder;
  folder.write("generation_config.json", generation_config);
  return read(folder);
}

TEST_CASE("without generation_config.json, sampling is plain") {
  const GenerationDefaults defaults = read(ScratchFolder());
  CHECK(defaults.sampling.temperature == 1);
  CHECK(defaults.sampling.top_p == 1);
  CHECK(defaults.sampling.top_k == 0);
  CHECK(defaults.end_tokens.empty());
}

TEST_CASE("sampling follows generation_config.json") {
  const Sampling sampling =
      read(R"({"do_sample": true, "temperature": 0.5, "top_p": 0.75, "top_k": 20})").sampling;
  CHECK(sampling.temperature == 0.5);
  CHECK(sampling.top_p == 0.75);
  CHECK(sampling.top_k == 20);
  CHECK(read(R"({"do_sample": false, "temperature": 0.5})").sampling.temperature == 0);
  CHECK(read(R"({"temperature": null})").sampling.temperature == 1);
  CHECK(read(R"({"top_k": -1})").sampling.top_k == 0);
  CHECK(read(R"({"min_p": 0.25})").sampling.min_p == 0.25);
  CHECK(read(R"({"repetition_penalty": 1.5})").repetition_penalty == 1.5);
}

TEST_CASE("end tokens are gathered from all three files") {
  const ScratchFolder folder;
  folder.write("generation_config.json", R"({"eos_token_id": [7, 5, 7]})");
  folder.write("config.json", R"({"eos_token_id": 6})");
  folder.write("tokenizer_config.json", R"({"eos_token": {"__type": "AddedToken", "content": "</s>"}})");
  CHECK(read(folder).end_tokens == std::vector<Token>{1, 5, 6, 7});
}

TEST_CASE("a family ends its turns without generation_config.json") {
  const auto end_tokens = [](std::string_view config) {
    const ScratchFolder folder;
    folder.write("config.json", config);
    folder.write("tokenizer.json", R"({"decoder": {"type": "ByteLevel"}, "model": {"merges": [], "vocab": {
        "<|endoftext|>": 0, "<|im_end|>": 1, "<|return|>": 2, "<|call|>": 3, "<|end|>": 4, "<|user|>": 5,
        "<|observation|>": 6, "<eos>": 7, "<turn|>": 8, "<|tool_response>": 9, "<｜end▁of▁sentence｜>": 10}}})");
    return read_generation_defaults(folder.path(), Tokenizer(folder.path())).end_tokens;
  };
  using Tokens = std::vector<Token>;
  CHECK(end_tokens(R"({"model_type": "qwen3_5_moe", "text_config": {"eos_token_id": 20}})") ==
        Tokens{0, 1, 20});
  CHECK(end_tokens(R"({"model_type": "gpt_oss", "eos_token_id": [2, 4]})") == Tokens{0, 2, 3});
  CHECK(end_tokens(R"({"model_type": "glm_moe_dsa"})") == Tokens{0, 5, 6});
  CHECK(end_tokens(R"({"model_type": "gemma4_text"})") == Tokens{7, 8, 9});
  CHECK(end_tokens(R"({"model_type": "deepseek_v32"})") == Tokens{10});
  CHECK(end_tokens(R"({"model_type": "llama", "eos_token_id": 4})") == Tokens{4});
}

TEST_CASE("keys that we do not apply are listed, unless they do nothing") {
  const auto defaults = read(R"({"presence_penalty": 1.05, "suppress_tokens": [3], "num_beams": 1,
                                 "min_p": 0.1, "bad_words_ids": null, "pad_token_id": 0})");
  CHECK(defaults.ignored_keys == std::vector<std::string>{"presence_penalty", "suppress_tokens"});
}

TEST_CASE("a bad generation default names its file and key") {
  CHECK_THROWS_WITH(read(R"({"temperature": -1})"), Contains("generation_config.json: temperature"));
  CHECK_THROWS_WITH(read(R"({"top_p": 2})"), Contains("top_p"));
  CHECK_THROWS_WITH(read(R"({"top_k": 1.5})"), Contains("top_k"));
  CHECK_THROWS_WITH(read(R"({"min_p": 2})"), Contains("min_p"));
  CHECK_THROWS_WITH(read(R"({"repetition_penalty": 0})"), Contains("repetition_penalty"));
  CHECK_THROWS_WITH(read(R"({"do_sample": "no"})"), Contains("do_sample"));
  CHECK_THROWS_WITH(read(R"({"eos_token_id": ["</s>"]})"), Contains("eos_token_id"));
  CHECK_THROWS_WITH(read("[]"), Contains("expected a JSON object"));
}

}  // namespace
}  // namespace baton::model
