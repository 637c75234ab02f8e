#include "kernels/cuda/gemm_dispatcher.hpp"

#include <bit>
#include <cassert>
#include <cmath>

namespace baton::kernels::cuda {
namespace {

bool fits_tensor_cores(const Gemm& op) {
  return op.input.dtype != Dtype::f32 && op.input.dtype == tensor_core_operands(op.weights.dtype);
}

bool has_slices(const Gemm& op) {
  return slice_columns_of(op.weights) > 0;
}

// With many tokens, a sliced matrix would keep an unsliced matrix in the same launch from using its largest
// tile.
bool can_share_launch(const Gemm& one, const Gemm& other) {
  return one.input.rows == other.input.rows && one.input.dtype == other.input.dtype &&
         one.weights.dtype == other.weights.dtype &&
         (one.input.rows <= 64 || has_slices(one) == has_slices(other));
}

// Cuts the GEMM's tokens into runs whose sums fit in `memory`. Calls `turn` with each run's GEMM and a table
// for its sums.
template <class Turn>
void in_turns(const Gemm& op, std::span<std::byte> memory, Dtype dtype, Turn turn) {
  const std::size_t row_bytes = bytes_of(dtype, op.weights.rows);
  assert(row_bytes <= memory.size());
  const auto at_once = static_cast<int>(memory.size() / row_bytes);
  for (int first = 0; first < op.input.rows; first += at_once) {
    const int tokens = std::min(at_once, op.input.rows - first);
    Gemm part = op;
    part.input = op.input.range(first, tokens);
    part.output = op.output.range(first, tokens);
    turn(part, Activations{reinterpret_cast<float*>(memory.data()), tokens,
                           static_cast<int>(row_bytes / sizeof(float)), dtype});
  }
}

}  // namespace

GemmDispatcher::GemmDispatcher(Scratch scratch, int multiprocessors)
    : scratch_(scratch),
      multiprocessors_(multiprocessors),
      workspace_bytes_(scratch.size() / 8),  // 32 MiB, which is what cuBLAS asks for on Hopper and Blackwell.
      workspace_(allocate_on_device(workspace_bytes_)),
      blas_({workspace_.get(), workspace_bytes_}),
      split_sums_(
          allocate_on_device(sizeof(float) * multiprocessors * SplitK::most_slices * SplitK::tile_sums)),
      arrivals_(allocate_on_device(sizeof(std::uint32_t) * multiprocessors)) {
  const Stream stream = make_stream(false);
  check(cudaMemsetAsync(arrivals_.get(), 0, sizeof(std::uint32_t) * multiprocessors, stream.get()),
        "clear memory");
  check(cudaStreamSynchronize(stream.get()), "clear memory");
}

void GemmDispatcher::gemm(cudaStream_t stream, std::span<const Gemm> ops, float* marks) {
  Gemms own{.marks = marks};
  MarkOverflows check{.marks = marks};
  int unchecked = 0;
  for (const Gemm& op : ops) {
    if (op.any_bits) {
      if (!blas_.multiply(stream, op, nullptr))
        throw std::runtime_error("cuBLASLt cannot take a GEMM's shape");
      continue;
    }
    if (suits_library(op)) {
      multiply_with_library(stream, op);
      if (marks != nullptr) check.tables.at(unchecked++) = op.output;
      continue;
    }
    if (own.count == Gemms::most || (own.count > 0 && !can_share_launch(op, own.ops[0]))) {
      launch_own(stream, own);
      own.count = 0;
    }
    own.add(op);
  }
  launch_own(stream, own);
  if (unchecked > 0) launch_mark_overflows(stream, check);
}

void GemmDispatcher::grouped_gemm(cudaStream_t stream, const GroupedGemm& op) const {
  if (op.groups == 0) return;
  Gemms gemms{.groups = op.groups, .input_step = op.input_step, .output_step = op.output_step};
  gemms.add(op.whole);
  launch_own(stream, gemms);
}

void GemmDispatcher::moe(cudaStream_t stream, const Moe& op) const {
  if (op.experts > 0) {
    // A second tile would read the expert's weights again, so a tile is sized for the mean number of tokens
    // per expert plus two standard deviations.
    const int choices = op.input.rows * op.picks;
    const double mean = static_cast<double>(choices) / op.all_experts;
    const int likely_tokens =
        std::min(op.input.rows, static_cast<int>(std::ceil(mean + 2 * std::sqrt(mean))));
    const bool is_scalar = !fits_tensor_cores(op.gate_up_of(0)) || !fits_tensor_cores(op.down_of(0));
    const int busy_rows = std::min(choices, op.experts) * 2 * op.inner.width;
    const GemmTiling tiling = is_scalar ? scalar_tiling
                                        : expert_tiling(op.gate_up.dtype, op.down.dtype, likely_tokens,
                                                        busy_rows, multiprocessors_);
    ExpertTokens tokens = launch_group_choices(stream, op, tiling.tokens, scratch_);
    const auto multiply = [&](Gemm gemm, const Matrix& all_weights, int choices_per_input) {
      gemm.weights = all_weights;
      tokens.choices_per_input = choices_per_input;
      Gemms gemms{.groups = op.experts, .experts = tokens};
      gemms.add(gemm);
      is_scalar ? launch_scalar_gemms(stream, gemms) : launch_gemms(stream, gemms, tiling);
    };
    assert(op.inner.dtype == op.input.dtype);
    multiply(op.gate_up_of(0), op.gate_up, op.picks);
    multiply(op.down_of(0), op.down, 1);
  }
  launch_add_results(stream, op);
}

void GemmDispatcher::launch_own(cudaStream_t stream, Gemms gemms) const {
  if (gemms.row_tiles(panel_rows) == 0) return;
  if (!fits_tensor_cores(gemms.ops[0])) return launch_scalar_gemms(stream, gemms);
  for (int index = 0; index < gemms.count; ++index)
    gemms.slice_columns[index] = slice_columns_of(gemms.ops[index].weights);
  const GemmTiling tiling = gemm_tiling(gemms, multiprocessors_);
  const int tiles = gemms.row_tiles(tiling.rows) * gemms.token_tiles(tiling.tokens);
  if (tiles <= multiprocessors_ && tiling.rows * tiling.tokens <= SplitK::tile_sums)
    gemms.split = {reinterpret_cast<float*>(split_sums_.get()),
                   reinterpret_cast<std::uint32_t*>(arrivals_.get())};
  launch_gemms(stream, gemms, tiling);
}

void GemmDispatcher::launch_own(cudaStream_t stream, const Gemm& op) const {
  Gemms gemms;
  gemms.add(op);
  launch_own(stream, gemms);
}

// Below these sizes baton's kernel is as fast, and it needs no further kernels for SwiGLU and the overflow
// check.
bool GemmDispatcher::suits_library(const Gemm& op) const {
  const bool is_large =
      op.input.rows > 32 && op.weights.rows >= 4 * multiprocessors_ && op.weights.columns > 0;
  const bool rounds_before_bias = op.bias != nullptr && !op.swiglu && op.output.dtype != Dtype::f32;
  return is_large && fits_tensor_cores(op) && !is_scaled(op.weights.dtype) && !has_slices(op) &&
         !rounds_before_bias;
}

void GemmDispatcher::multiply_with_library(cudaStream_t stream, const Gemm& op) {
  if (op.swiglu) {
    return in_turns(op, scratch_, op.input.dtype, [&](const Gemm& part, const Activations& sums) {
      sum_with_library(stream, {.input = part.input, .weights = op.weights, .output = sums});
      launch_swiglu(stream, part, sums);
    });
  }
  sum_with_library(stream, {.input = op.input, .weights = op.weights, .output = op.output});
  if (op.bias != nullptr) launch_add_bias(stream, op);
}

void GemmDispatcher::sum_with_library(cudaStream_t stream, const Gemm& op) {
  BlasShape shape = BlasShape::of(op);
  shape.tokens = static_cast<int>(std::bit_ceil<unsigned>(shape.tokens));
  const auto [entry, is_new] = pinned_.try_emplace(shape);
  std::optional<Blas::Algorithm>& pinned = entry->second;
  if (is_new) {
    for (const Blas::Algorithm& algorithm : blas_.algorithms_for(shape)) {
      if (!pinned && gives_our_bits(stream, op, algorithm)) pinned = algorithm;
    }
  }
  if (!pinned || !blas_.multiply(stream, op, &*pinned)) launch_own(stream, op);
}

bool GemmDispatcher::gives_our_bits(cudaStream_t stream, const Gemm& op, const Blas::Algorithm& algorithm) {
  if (bytes_of(op.output.dtype, op.weights.rows) > workspace_bytes_ ||
      !blas_.multiply(stream, op, &algorithm))
    return false;
  *differs_.address() = 0;
  in_turns(op, {workspace_.get(), workspace_bytes_}, op.output.dtype,
           [&](const Gemm& part, const Activations& ours) {
             launch_own(stream, Gemm{.input = part.input, .weights = op.weights, .output = ours});
             launch_compare(stream, ours, part.output, op.weights.rows, differs_.address());
           });
  check(cudaStreamSynchronize(stream), "compare cuBLASLt's GEMM with baton's");
  return differs_.read() == 0;
}

}  // namespace baton::kernels::cuda
