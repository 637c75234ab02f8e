#include "model/spec/context_limits.hpp"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

namespace baton::model {
namespace {

// Dual chunk attention gives a query its true distance to every key up to `chunk_size`, as long as those keys
// lie in its own chunk or the one before. Past the original context it also scales the scores.
int exact_dual_chunk_tokens(const Section& chunks) {
  const int size = chunks.count("chunk_size", max_positions);
  const int stride = size - chunks.whole("local_size", 0, size - 1, 0);
  const int original = chunks.whole("original_max_position_embeddings", 0, max_positions, 0);
  return std::min({size, 2 * stride, original > 0 ? original : size});
}

void limit(ContextLimit cause, int tokens, Spec& spec) {
  if (tokens >= spec.max_context) return;
  spec.max_context = tokens;
  spec.context_limit = cause;
}

}  // namespace

void extend_context_by_yarn(Spec& spec) {
  const auto* yarn = std::get_if<YarnScaling>(&spec.attention.rope.scaling);
  if (yarn == nullptr) return;
  const double stretched = std::min<double>(yarn->factor * yarn->original_context, max_positions);
  spec.max_context = std::max(spec.max_context, static_cast<int>(stretched));
}

void limit_to_dual_chunks(const Section& config, Spec& spec) {
  const char* key = key_of(ContextLimit::dual_chunk_attention);
  if (config.find(key) != nullptr && !config.find(key)->empty())
    limit(ContextLimit::dual_chunk_attention, exact_dual_chunk_tokens(config.section(key)), spec);
}

void limit_to_dropped_keys(const Section& config, ContextLimit cause, Spec& spec) {
  constexpr int most = std::numeric_limits<int>::max();
  if (config.find("layer_types") == nullptr) limit(cause, config.count(key_of(cause), most, most), spec);
}

}  // namespace baton::model
