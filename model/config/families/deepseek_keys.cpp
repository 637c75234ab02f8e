#include "model/config/families/deepseek_keys.hpp"

#include "kernels/ops/mla.hpp"

namespace baton::model {
namespace {

using kernels::max_mla_width;

constexpr int max_shared_experts = 16;
constexpr int max_index_picks = 1 << 14;

}  // namespace

void read_deepseek_experts(const Section& config, kernels::Scoring scoring, MoeSpec& experts) {
  config.word("topk_method", {"noaux_tc"});
  config.count("moe_layer_freq", 1, 1);
  read_experts(config, {.experts = "n_routed_experts"}, experts);
  experts.rule.scoring = scoring;
  const int count = experts.rule.experts;
  config.whole("num_local_experts", count, count, count);  // transformers' other name for it.
  experts.rule.normalizes = config.flag("norm_topk_prob", true);
  experts.rule.scale = static_cast<float>(config.positive("routed_scaling_factor"));
  experts.shared_width = experts.width * config.whole("n_shared_experts", 0, max_shared_experts);
  experts.router = Router::deepseek;
}

void read_latent_rows(const Section& config, Spec& spec) {
  if (config.flag("attention_bias")) config.refuse("attention_bias", "not supported with MLA");
  spec.attention.kv_heads = 1;
  spec.attention.rope.channels = config.count("qk_rope_head_dim", max_mla_width / 2);
  if (spec.attention.rope.channels % 2 != 0) config.refuse("qk_rope_head_dim", "it must be even");
}

void read_mla_rope(const Section& config, Spec& spec) {
  spec.attention.rope = read_rope(config, spec.attention.rope, spec.max_context);
  if (std::holds_alternative<Llama3RopeScaling>(spec.attention.rope.scaling))
    config.refuse(config.find("rope_scaling") != nullptr ? "rope_scaling" : "rope_parameters",
                  "MLA takes only yarn");
}

void read_indexer(const Section& config, Spec& spec) {
  spec.indexer = {.heads = config.count("index_n_heads", max_heads),
                  .dim = config.whole("index_head_dim", spec.attention.rope.channels, max_mla_width),
                  .top_k = config.count("index_topk", max_index_picks)};
}

}  // namespace baton::model
