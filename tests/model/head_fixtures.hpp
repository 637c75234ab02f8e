// The tiny checkpoints with the draft heads of tests/fixtures/draft_heads.
#pragma once

#include <array>

#include "tests/model/checkpoints.hpp"

namespace baton::model::testing {

inline constexpr std::array head_names{"deepseek_v3", "deepseek_v32", "glm_moe_dsa", "qwen3_5",
                                       "qwen3_5_moe", "deepseek_v4",  "dspark"};

// A temporary checkpoint of two shards: the model's, and head.safetensors.
class HeadFixture : public FixtureCopy {
 public:
  explicit HeadFixture(const std::string& name);

  Weights load(std::vector<std::string>* warnings = nullptr) const;

  // The head's logits after text[position + depth], when the model has run the tokens before `position`.
  std::span<const float> golden_logits(int position, int depth) const;
  // DSpark's own, or else the golden probability of `guess`.
  float golden_confidence(int position, int depth, Token guess) const;

  std::vector<Token> text;
  std::vector<int> positions;
  int depths = 0;

 private:
  std::size_t golden_row(int position, int depth) const;

  Tensors golden_;
};

}  // namespace baton::model::testing
