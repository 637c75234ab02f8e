// One block's GEMM on tensor cores. The weights are the MMA's first operand and the tokens its second, so the
// same code serves 8 tokens or 128.
//
// Every output is one chain of MMAs along the whole row, 16 columns at a time. A matrix with few rows has a
// chain for each slice of the columns (split-K), and the slices are added from first to last. No tiling
// changes that, so the number of tokens changes no bit.
#pragma once

#include "kernels/cuda/gemm_job.cuh"
#include "kernels/cuda/record_copier.cuh"
#include "kernels/cuda/split_k.cuh"
#include "kernels/cuda/warpgroup_mma.cuh"
#include "kernels/cuda/weight_tiles.cuh"

namespace baton::kernels::cuda {

inline constexpr int longest_step_columns = 4 * tile_columns;

// Each warp takes `Panels` panels. The pipeline has `Stages` stages, and a stage holds `Depth` (1, 2 or 4)
// tiles of columns.
template <Dtype Type, int Warps, int Panels, int Tokens, int Depth, int Stages>
class GemmTile {
 public:
  using Job = GemmJob<Warps * Panels * panel_rows, Tokens>;

  // Shared memory has every stage's inputs, then their weights, then their scales.
  static constexpr int input_bytes = Depth * Tokens * swizzled_row_bytes;
  static constexpr int weight_bytes = Warps * Panels * Depth * tile_bytes(Type);
  static constexpr int scale_bytes = Warps * Panels * Depth * tile_scale_bytes(Type);
  static constexpr int shared_bytes =
      std::max(Stages * (input_bytes + weight_bytes + scale_bytes), Job::sum_bytes);

  __device__ explicit GemmTile(const Job& job)
      : job_(job),
        row_columns_(job.weights().columns),
        columns_(can_split && job.is_split() ? min(job.slice_columns(), row_columns_ - first_column())
                                             : row_columns_),
        steps_(divide_up(columns_, step_columns)) {
    const Matrix& weights = job.weights();
    const int first_tile = first_column() / tile_columns;
    const int own = is_scaled(Type)
                        ? first_tile * tile_bytes(Type) + lane_index() * 16
                        : 2 * (lane_index() / row_chunks * row_columns_ + first_column()) + own_chunk() * 16;
#pragma unroll
    for (int panel = 0; panel < Panels; ++panel) {
      weights_[panel] = weights.data + job.panel(warp_index() * Panels + panel) * weights.panel_stride + own;
    }
    if constexpr (is_scaled(Type)) {
      const int panel = min(lane_index() / scale_lanes, Panels - 1);
      scales_ = weights.scales + job.panel(warp_index() * Panels + panel) * weights.scale_stride;
      if constexpr (is_rowwise(Type)) {
        records_ =
            RecordCopier<Type, Depth>(weights.groups, first_column(), lane_index() < Panels * scale_lanes);
      } else {
        scales_ += first_tile * tile_scale_bytes(Type) + lane_index() % scale_lanes * 8;
      }
    }
  }

  // No earlier kernel writes the weights, so they can load before await_earlier_kernels().
  __device__ void start_first_weights() {
#pragma unroll 1
    for (int step = 0; step < min(ahead, steps_); ++step) load_weights(step, step);
  }

  __device__ void run() {
    inputs_ = job_.inputs() + 2 * first_column() + own_chunk() * 16;
#pragma unroll
    for (int pass = 0; pass < input_passes; ++pass) {
      input_offsets_[pass] = job_.input_offset(min(own_token() + pass * pass_tokens, job_.tokens() - 1));
    }
#pragma unroll 1
    for (int step = 0; step < ahead; ++step) {
      if (step < steps_) load_inputs(step, step);
      group_copies();
    }
    if constexpr (can_slice) {
      add_slices();
    } else {
      run_steps(steps_);
    }
    write();
  }

 private:
  static constexpr bool can_slice = Tokens <= 64;
  static constexpr bool can_split = Warps * Panels * panel_rows * Tokens <= SplitK::tile_sums;
  static constexpr Dtype operand = Type == Dtype::f16 ? Dtype::f16 : Dtype::bf16;
  static constexpr bool uses_warpgroups =
      has_warpgroup_mma && operand == Dtype::bf16 && Warps % 4 == 0 && Tokens >= 64;
  // A warpgroup's last MMAs of a step are still reading their stage when the next step begins.
  static constexpr int ahead = Stages - (uses_warpgroups ? 2 : 1);
  static_assert(!uses_warpgroups || Panels * Depth % 2 == 0, "two sets of weight registers take turns");

  static constexpr int step_columns = Depth * tile_columns;
  static_assert(longest_step_columns % step_columns == 0);
  // A stage has this many chunks of 16 bytes of each 16-bit row.
  static constexpr int row_chunks = 8 * Depth;
  static constexpr int pass_tokens = Warps * warp_lanes / row_chunks;
  static constexpr int input_passes = Tokens / pass_tokens;
  static_assert(Tokens % pass_tokens == 0);
  // The lanes that copy one panel's scales, 8 bytes each. A rowwise type has four lanes for each run of 32
  // columns.
  static constexpr int scale_lanes = is_rowwise(Type) ? step_columns / 8 : Depth * tile_scale_bytes(Type) / 8;
  static_assert(Panels * scale_lanes <= warp_lanes);

  __device__ int first_column() const {
    return can_split ? blockIdx.y * job_.slice_columns() : 0;
  }

  // Runs the pipeline's steps up to `end`, and adds them to the sums.
  __device__ void run_steps(int end) {
    hold_all_sums();
#pragma unroll 1
    for (; step_ < end; ++step_) {
      finish_copies<ahead - 1>();
      if constexpr (uses_warpgroups) show_copies_to_warpgroup();
      __syncthreads();  // This stage has arrived, and no warp still reads the stage to refill.
      if (step_ + ahead < steps_) {
        load_weights(step_ + ahead, free_stage_);
        load_inputs(step_ + ahead, free_stage_);
      }
      group_copies();
      multiply(stage_);
      stage_ = stage_ + 1 == Stages ? 0 : stage_ + 1;
      free_stage_ = free_stage_ + 1 == Stages ? 0 : free_stage_ + 1;
    }
    if constexpr (uses_warpgroups) finish_warpgroup_mma<0>();
    hold_all_sums();
  }

  // Each slice's sums start from 0.
  __device__ void add_slices() {
    constexpr int count = Panels * Tokens / 2;
    const auto sum = [&](int index) -> float& {
      return sums_[index / (Tokens / 2)][index / 4 % (Tokens / 8)][index % 4];
    };
    const int slice_steps = divide_up(job_.slice_columns(), step_columns);
    float totals[count];
#pragma unroll
    for (float& total : totals) total = no_slices;
#pragma unroll 1
    do {
      mark_rare_path();
#pragma unroll
      for (int index = 0; index < count; ++index) sum(index) = 0;
      run_steps(min(step_ + slice_steps, steps_));
#pragma unroll
      for (int index = 0; index < count; ++index) totals[index] += scaled(sum(index), index / (Tokens / 2));
    } while (step_ < steps_);
#pragma unroll
    for (int index = 0; index < count; ++index) sum(index) = totals[index];
  }

  // A slice is scaled before it is added to the others, wherever that happens.
  __device__ float scaled(float sum, int panel) const {
    if constexpr (!is_scaled(Type)) return sum;
    return sum * panel_factor<Type>(job_.weights(), job_.panel(warp_index() * Panels + panel));
  }

  __device__ static int own_token() {
    return threadIdx.x / row_chunks;
  }
  __device__ static int own_chunk() {
    return threadIdx.x % row_chunks;
  }
  __device__ static int own_tile(int stage, int panel) {
    return ((stage * Warps + warp_index()) * Panels + panel) * Depth;
  }

  __device__ static std::byte* staged_inputs(int stage, int tile) {
    return dynamic_shared_memory() + stage * input_bytes + tile * Tokens * swizzled_row_bytes;
  }
  __device__ static std::byte* staged_weights(int stage, int panel, int tile) {
    return dynamic_shared_memory() + Stages * input_bytes +
           (own_tile(stage, panel) + tile) * tile_bytes(Type);
  }
  __device__ static std::byte* staged_scales(int stage, int panel, int tile) {
    return dynamic_shared_memory() + Stages * (input_bytes + weight_bytes) +
           (own_tile(stage, panel) + tile) * tile_scale_bytes(Type);
  }

  // The offset of the thread's chunk in the row that is `further` rows after `first_row`. `further` is a
  // constant, so in this form most of the offset becomes an immediate of the instruction.
  __device__ static int own_place(int first_row, int further) {
    return swizzled_row(first_row + further % 8, own_chunk() % 8) + further / 8 * 8 * swizzled_row_bytes;
  }

  // load_inputs() and load_weights() are called for consecutive steps. Anything past the end is loaded as
  // zeros.
  __device__ void load_inputs(int step, int stage) {
    const int tokens = step * step_columns + own_chunk() * 8 < columns_ ? job_.tokens() - own_token() : 0;
    std::byte* staged = staged_inputs(stage, own_chunk() / 8);
#pragma unroll
    for (int pass = 0; pass < input_passes; ++pass) {
      start_copy(staged + own_place(own_token(), pass * pass_tokens),
                 offset_by(inputs_, input_offsets_[pass], 16), pass * pass_tokens < tokens);
    }
    inputs_ += 2 * step_columns;
  }

  // Each warp loads its own panels.
  __device__ void load_weights(int step, int stage) {
    const int columns_left = columns_ - step * step_columns;
#pragma unroll
    for (int panel = 0; panel < Panels; ++panel) {
      if constexpr (is_scaled(Type)) {
        load_tiles(staged_weights(stage, panel, 0) + lane_index() * 16, weights_[panel], columns_left);
      } else {
        load_rows(staged_weights(stage, panel, own_chunk() / 8), weights_[panel], columns_left);
      }
      weights_[panel] += is_scaled(Type) ? Depth * tile_bytes(Type) : 2 * step_columns;
    }
    if constexpr (is_rowwise(Type)) {
      records_.start_copies(staged_scales(stage, 0, 0), scales_, columns_left);
    } else if constexpr (is_scaled(Type)) {
      const int tile = lane_index() % scale_lanes * 8 / tile_scale_bytes(Type);
      if (lane_index() < Panels * scale_lanes)
        start_copy<8>(staged_scales(stage, 0, 0) + lane_index() * 8, scales_,
                      tile * tile_columns < columns_left);
      scales_ += scale_lanes * 8;
    }
  }

  __device__ static void load_tiles(std::byte* staged, const std::byte* source, int columns_left) {
#pragma unroll
    for (int first = 0; first < Depth * tile_bytes(Type); first += warp_lanes * 16) {
      start_copy(staged + first, source + first,
                 first < tile_bytes(Type) || first / tile_bytes(Type) * tile_columns < columns_left);
    }
  }

  __device__ void load_rows(std::byte* staged, const std::byte* source, int columns_left) const {
#pragma unroll
    for (int row = 0; row < panel_rows; row += warp_lanes / row_chunks) {
      start_copy(staged + own_place(lane_index() / row_chunks, row), offset_by(source, row_columns_, 2 * row),
                 own_chunk() * 8 < columns_left);
    }
  }

  // Loads the `a` registers for two steps of the MMA.
  __device__ void fetch_weights(int stage, int panel, int tile, int half, std::uint32_t (*a)[4]) const {
    const std::byte* staged = staged_weights(stage, panel, tile);
    if constexpr (is_rowwise(Type)) {
      widen_half_tile<Type>(staged, {staged_scales(stage, panel, 0), lane_index(), tile, records_.sharing()},
                            half, a);
    } else if constexpr (is_scaled(Type)) {
      widen_half_tile<Type>(staged, TileScales<Type>(staged_scales(stage, panel, tile), lane_index()), half,
                            a);
    } else {
      load_matrices(a[0], staged + swizzled_row(lane_index() % 16, 4 * half + lane_index() / 16));
      load_matrices(a[1], staged + swizzled_row(lane_index() % 16, 4 * half + 2 + lane_index() / 16));
    }
  }

  __device__ void multiply(int stage) {
#pragma unroll
    for (int tile = 0; tile < Depth; ++tile) {
      if constexpr (uses_warpgroups) {
#pragma unroll
        for (int panel = 0; panel < Panels; ++panel) {
          std::uint32_t a[4][4];
          fetch_weights(stage, panel, tile, 0, a);
          fetch_weights(stage, panel, tile, 1, a + 2);
          start_warpgroup_mma(sums_[panel], a, staged_inputs(stage, tile));
          finish_warpgroup_mma<1>();
        }
      } else {
        multiply_half(stage, tile, 0);
        multiply_half(stage, tile, 1);
      }
    }
  }

  __device__ void multiply_half(int stage, int tile, int half) {
    std::uint32_t a[Panels][2][4];
#pragma unroll
    for (int panel = 0; panel < Panels; ++panel) fetch_weights(stage, panel, tile, half, a[panel]);
#pragma unroll
    for (int tokens = 0; tokens < Tokens / 8; ++tokens) {
      std::uint32_t b[4];
      load_matrices(b, staged_inputs(stage, tile) +
                           swizzled_row(8 * tokens + lane_index() % 8, 4 * half + lane_index() / 8));
#pragma unroll
      for (int index = 0; index < 2 * Panels; ++index) {
        const int step = index / Panels;
        mma_16x8x16<operand>(sums_[index % Panels][tokens], a[index % Panels][step], b[2 * step],
                             b[2 * step + 1]);
      }
    }
  }

  __device__ void hold_all_sums() {
    if constexpr (uses_warpgroups) {
#pragma unroll
      for (auto& sums : sums_) hold_sums(sums);
    }
  }

  __device__ void write() {
    finish_copies<0>();
    __syncthreads();  // The sums overwrite the stages in shared memory.
    auto* shared = reinterpret_cast<float*>(dynamic_shared_memory());
    float* own = shared + lane_index() % 4 * 2 * Job::sum_stride + warp_index() * Panels * panel_rows +
                 lane_index() / 4;
#pragma unroll
    for (int panel = 0; panel < Panels; ++panel) {
#pragma unroll
      for (int index = 0; index < Tokens / 2; ++index) {
        const float sum = sums_[panel][index / 4][index % 4];
        own[(index / 4 * 8 + index % 2) * Job::sum_stride + panel * panel_rows + index % 4 / 2 * 8] =
            can_slice ? sum : scaled(sum, panel);
      }
    }
    __syncthreads();
    if constexpr (can_split) {
      if (job_.is_split() && !gather_slices<Warps * Panels * panel_rows, Tokens>(
                                 job_.split(), job_.slices(), job_.tokens(), shared, Job::sum_stride))
        return;
    }
    job_.write(shared);
  }

  const Job& job_;
  int row_columns_;
  int columns_;  // How many columns this block sums.
  int steps_;
  int step_ = 0;
  int stage_ = 0;
  int free_stage_ = ahead;
  const std::byte* weights_[Panels];
  const std::byte* scales_ = nullptr;
  RecordCopier<Type, Depth> records_;  // Only for the rowwise types.
  const std::byte* inputs_ = nullptr;
  std::uint32_t input_offsets_[input_passes];
  float sums_[Panels][Tokens / 8][4] = {};
};

template <Dtype Type, int Warps, int Panels, int Tokens, int Depth, int Stages>
__global__ void __launch_bounds__(Warps* warp_lanes, 1) gemm(const __grid_constant__ Gemms gemms) {
  using Tile = GemmTile<Type, Warps, Panels, Tokens, Depth, Stages>;
  const bool is_routed = gemms.experts.tiles != nullptr;
  if (is_routed) await_earlier_kernels();
  const typename Tile::Job job(gemms);
  if (!job.has_work()) return await_earlier_kernels();
  Tile tile(job);
  tile.start_first_weights();
  if (!is_routed) await_earlier_kernels();
  tile.run();
}

template <Dtype Type, int Warps, int Panels, int Tokens, int Depth, int Stages>
void launch_tiles(cudaStream_t stream, const Gemms& gemms) {
  using Tile = GemmTile<Type, Warps, Panels, Tokens, Depth, Stages>;
  launch(gemm<Type, Warps, Panels, Tokens, Depth, Stages>,
         {stream, Tile::Job::blocks(gemms), Warps * warp_lanes, Tile::shared_bytes}, gemms);
}

}  // namespace baton::kernels::cuda
