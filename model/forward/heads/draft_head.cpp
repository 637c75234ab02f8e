#include "model/forward/heads/draft_head.hpp"

#include <algorithm>

namespace baton::model {

StepPlan make_guess_plan(const Rank& rank, int row_tokens) {
  RunnerLimits limits = rank.limits;
  limits.max_rows = limits.max_verified_tokens;
  limits.max_step_tokens = std::min(limits.max_step_tokens, limits.max_rows * row_tokens);
  if (rank.device == nullptr)
    return {rank.workspace, rank.spec, cache_layout(rank.spec, KvDtype::f32), limits, 0};
  return {rank.workspace, rank.spec, rank.cache->layout(), limits, rank.device->query_block_tokens()};
}

std::vector<kernels::Matrix> load_split_projection(const Rank& rank, const std::string& module, int parts) {
  WeightLoader& loader = rank.loader;
  const Dimension hidden = rank.hidden();
  const Dimension columns = of_heads(parts, rank.spec.hidden_size);
  const MatrixSlot slot = loader.reserve(loader.dtype_for(module, Use::value_projection, columns.axis),
                                         hidden.packed, columns.packed);
  loader.fill(slot, module, Use::value_projection, hidden.axis, columns.axis);
  std::vector<kernels::Matrix> matrices(parts);
  for (int part = 0; part < parts; ++part)
    matrices[part] = loader.place(slot, {.columns = Range{part * hidden.packed, hidden.packed}});
  return matrices;
}

}  // namespace baton::model
