// The keys of config.json that declare each family's draft head.
#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "model/config/families/families.hpp"
#include "model/config/families/shared_keys.hpp"

namespace baton::model {
namespace {

using nlohmann::json;

constexpr int most_dspark_layers = 16;

void add_head_layers(const Section& config, const DraftHeadSpec& head, LayerParts parts, Spec& spec) {
  if (spec.layers + head.layers > max_layers)
    config.refuse("num_hidden_layers", "that leaves no room for the draft head's layers");
  spec.draft_head = head;
  std::ranges::fill(std::span(spec.parts).subspan(spec.layers, head.layers), parts);
}

// Of several MTP layers only the first is used, for every draft, as in SGLang.
bool declares_mtp(const Section& config, const char* key) {
  return config.whole(key, 0, max_layers, 0) > 0;
}

DsparkSpec read_dspark(const Section& config, const Spec& spec) {
  if (spec.hidden_size % kernels::panel_rows != 0)
    config.refuse("hidden_size", "DSpark needs a multiple of 16");
  DsparkSpec dspark{.block_tokens = config.count("dspark_block_size", DsparkSpec::most_block_tokens),
                    .noise_token = config.whole("dspark_noise_token_id", 0, spec.vocab_size - 1),
                    .markov_rank = config.count("dspark_markov_rank", max_part_width)};
  constexpr const char* key = "dspark_target_layer_ids";
  const json* targets = config.find(key);
  const auto is_layer = [&](const json& id) { return id.is_number_integer() && id >= 0 && id < spec.layers; };
  if (targets == nullptr || !targets->is_array() || targets->empty() ||
      targets->size() > dspark.targets.size() || !std::ranges::all_of(*targets, is_layer) ||
      std::adjacent_find(targets->begin(), targets->end(), std::greater_equal()) != targets->end())
    config.refuse(key, "expected a short list of the model's layers, in rising order");
  for (const json& id : *targets) dspark.targets[dspark.target_count++] = id.get<int>();
  return dspark;
}

}  // namespace

// The layer has experts, and in sparse MLA an indexer of its own, whatever the model's last layer has.
void read_v3_draft_head(const Section& config, Spec& spec) {
  if (!declares_mtp(config, "num_nextn_predict_layers")) return;
  const Mixer mixer = spec.parts[0].mixer;
  const bool shares_picks = mixer == Mixer::sparse_mla && config.flag("index_share_for_mtp_iteration");
  // A GPU copies the picks four at a time.
  if (shares_picks && spec.indexer.top_k % 4 != 0)
    config.refuse("index_topk", "MTP can share only a multiple of 4 picks");
  add_head_layers(config, {.kind = DraftHeadKind::mtp, .layers = 1, .shares_picks = shares_picks},
                  {mixer, FeedForward::moe}, spec);
}

void read_qwen3_5_draft_head(const Section& config, Spec& spec) {
  if (!declares_mtp(config, "mtp_num_hidden_layers")) return;
  if (config.flag("mtp_use_dedicated_embeddings"))
    config.refuse("mtp_use_dedicated_embeddings", "not supported");
  add_head_layers(config, {DraftHeadKind::mtp, DraftHeadNames::qwen, 1}, {Mixer::gqa, spec.parts[0].mlp},
                  spec);
}

// A release with DSpark still says that it has one MTP layer. Only `compress_ratios` counts DSpark's layers.
void read_v4_draft_head(const Section& config, Spec& spec) {
  const json& ratios = *config.find("compress_ratios");
  const int further_ratios = static_cast<int>(ratios.size()) - spec.layers;
  const bool has_mtp = declares_mtp(config, "num_nextn_predict_layers");
  DraftHeadSpec head{DraftHeadKind::mtp, DraftHeadNames::deepseek, 1};
  if (config.whole("dspark_block_size", 0, max_positions, 0) > 0) {
    head.kind = DraftHeadKind::dspark;
    head.layers = config.count("n_mtp_layers", most_dspark_layers, further_ratios);
    head.dspark = read_dspark(config, spec);
  } else if (!has_mtp) {
    return;
  }
  for (int layer = 0; layer < std::min(head.layers, further_ratios); ++layer) {
    if (ratios[spec.layers + layer] != 0)
      config.refuse("compress_ratios", "only 0 is supported for the draft head's layers");
  }
  add_head_layers(config, head, {Mixer::compressed, FeedForward::moe}, spec);
}

}  // namespace baton::model
