#include "actors/cli/selftest/least_work.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "kernels/ops/mla.hpp"
#include "model/forward/step/step_plan.hpp"
#include "model/weights/weight_layout.hpp"

namespace baton::selftest {
namespace {

using model::Mixer;
using model::Spec;

// The matrices that a step multiplies, from the layout that the forward pass asks for.
struct Matrices {
  Matrices(const Spec& spec, int tokens) {
    const double chosen = spec.has_experts() ? 1.0 * spec.moe.rule.picks / spec.moe.rule.experts : 1;
    std::set<std::size_t> counted;
    for (const model::MatrixSource& source : model::weight_layout(spec).matrix_sources) {
      const std::string& name = source.values.name;
      const bool is_embedding = name.starts_with(embedding_module(spec) + ".");
      const bool is_head =
          name.starts_with(head_module(spec) + ".") || (is_embedding && spec.tied_embeddings);
      if (!is_head && (is_embedding || has(name, "embed_tokens")))
        continue;  // A step only looks up a few rows.
      if (!counted.insert(source.slot.offset).second) continue;
      const model::MatrixSlot& slot = source.slot;
      const bool is_expert = has(name, ".experts.");
      const double size =
          static_cast<double>(kernels::Matrix::dense_bytes(slot.type, slot.rows, slot.columns));
      bytes += is_expert ? size * (1 - std::pow(1 - chosen, tokens)) : size;
      (is_head || follows_last_mixer(spec, name) ? for_logits : for_every_token) +=
          (is_expert ? chosen : 1) * slot.rows * slot.columns;
    }
  }

  double bytes = 0;
  // How many weights a token is multiplied by: any token, and beyond those a token whose logits are needed.
  double for_every_token = 0;
  double for_logits = 0;

 private:
  static bool has(const std::string& name, const char* part) { return name.find(part) != std::string::npos; }

  // With hyper-connections baton goes on with all tokens.
  static bool follows_last_mixer(const Spec& spec, const std::string& name) {
    const int last = last_storing_layer(spec);
    for (int layer = last + 1; layer < spec.layers; ++layer) {
      if (name.starts_with(layer_prefix(spec, layer))) return true;
    }
    if (spec.hc_streams.count > 0 || !name.starts_with(layer_prefix(spec, last))) return false;
    return has(name, ".o_proj.") || has(name, ".out_proj.") || !has(name, "_attn.");
  }
};

// One token's attention in one layer.
class Attention {
 public:
  Attention(const Spec& spec, const model::CacheLayout& layout) : spec_(spec), layout_(layout) {}

  Work in(const model::LayerParts& layer, int context) const {
    if (layer.mixer == Mixer::delta_net) return delta_net();
    const model::AttentionSpec& shape = spec_.attention_of(layer.mixer);
    const model::CacheStream& stream = layout_.streams.front();
    const std::size_t row_bytes = spec_.has_mla()
                                      ? stream.row_bytes
                                      : 2 * kernels::bytes_of(stream.dtype, kernels::padded(shape.head_dim));
    const Seen seen = seen_by(layer, context);
    Work work{seen.rows * shape.kv_heads * static_cast<double>(row_bytes),
              4 * seen.rows * spec_.heads * shape.head_dim};
    if (seen.index_keys == 0) return work;
    static_assert(model::compressed_streams::index_keys == model::mla_streams::index_keys);
    work.bytes +=
        seen.index_keys * static_cast<double>(layout_.streams[model::mla_streams::index_keys].row_bytes);
    work.flops += 2 * seen.index_keys * spec_.indexer.heads * spec_.indexer.dim;
    return work;
  }

 private:
  struct Seen {
    double rows = 0;
    double index_keys = 0;
  };

  Seen seen_by(const model::LayerParts& layer, int context) const {
    const int top_k = spec_.indexer.top_k;
    if (layer.mixer == Mixer::sliding_gqa) return {1.0 * std::min(context, spec_.sliding.window)};
    if (layer.mixer == Mixer::sparse_mla && context > top_k)
      return {1.0 * top_k, layer.shares ? 0.0 : context};
    if (layer.mixer != Mixer::compressed) return {1.0 * context};
    const int blocks = layer.block_tokens > 0 ? context / layer.block_tokens : 0;
    const bool chooses = layer.block_tokens == kernels::index_block_tokens && blocks > top_k;
    return {1.0 * std::min(context, spec_.compressed.window) + (chooses ? top_k : blocks),
            chooses ? 1.0 * blocks : 0};
  }

  // The state is read and written, and each of its cells takes part in three multiply-adds.
  Work delta_net() const {
    const double cells =
        1.0 * spec_.delta_net.value_heads * spec_.delta_net.key_dim * spec_.delta_net.value_dim;
    return {2 * cells * sizeof(float), 6 * cells};
  }

  const Spec& spec_;
  const model::CacheLayout& layout_;
};

}  // namespace

Work decode_work(const Spec& spec, const model::CacheLayout& layout, int streams, int context) {
  const Matrices matrices(spec, streams);
  Work work{matrices.bytes, 2 * (matrices.for_every_token + matrices.for_logits) * streams};
  for (const model::LayerParts& layer : spec.layer_parts()) {
    const Work each = Attention(spec, layout).in(layer, context);
    work.bytes += streams * each.bytes;
    work.flops += streams * each.flops;
  }
  return work;
}

double prefill_flops(const Spec& spec, int tokens) {
  const Matrices matrices(spec, tokens);
  const model::CacheLayout layout = cache_layout(spec, model::KvDtype::bf16);
  double flops = 2 * (tokens * matrices.for_every_token + matrices.for_logits);
  for (const model::LayerParts& layer : spec.layer_parts().first(last_storing_layer(spec) + 1)) {
    for (int context = 1; context <= tokens; ++context)
      flops += Attention(spec, layout).in(layer, context).flops;
  }
  return flops;
}

}  // namespace baton::selftest
