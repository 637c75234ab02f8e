// The draft head that a checkpoint may hold for speculative decoding: a few more layers, which guess the
// tokens that the model will sample next. They use the model's embedding and LM head.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace baton::model {

enum class DraftHeadKind : std::uint8_t {
  none,
  mtp,    // Multi-token prediction: one layer, which runs once for each draft.
  dspark  // A few layers, which run once for a whole block of drafts.
};

// How a checkpoint names the head's tensors.
enum class DraftHeadNames : std::uint8_t {
  after_layers,  // DeepSeek-V3 and GLM: model.layers.61, as one more layer of the model.
  qwen,          // mtp.layers.0
  deepseek       // mtp.0
};

struct DsparkSpec {
  static constexpr int most_target_layers = 16;
  static constexpr int most_block_tokens = 32;

  int block_tokens = 0;
  int noise_token = 0;  // Stands in the block for each token that is not known yet.
  int markov_rank = 0;
  int target_count = 0;
  std::array<int, most_target_layers> targets{};

  // The model's layers whose outputs the head reads, in rising order.
  std::span<const int> target_layers() const { return std::span(targets).first(target_count); }
};

struct DraftHeadSpec {
  DraftHeadKind kind = DraftHeadKind::none;
  DraftHeadNames names = DraftHeadNames::after_layers;
  int layers = 0;
  // In sparse MLA, every draft attends to the rows that the indexer picked for the first draft.
  bool shares_picks = false;
  // fit_to_checkpoint() has read the head's values and found them usable, so it need not read them again.
  bool is_checked = false;
  DsparkSpec dspark;
};

}  // namespace baton::model
