// The gated delta rule, token by token and in f32, so a step may end anywhere.
//
// The columns of a value head's matrix are independent of each other. A block takes one panel of them for one
// sequence, and keeps the panel in registers for all of that sequence's tokens. The norm needs all of a
// head's columns, so a second kernel applies it.
#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/norm.cuh"

namespace baton::kernels::cuda {
namespace {

// This many lanes share a column. They decide the order of its sums, which is the same in every DeltaPanel.
constexpr int column_lanes = 8;
constexpr int row_lanes = warp_lanes / column_lanes;
// Their updates take longer than the next tile's inputs need to arrive.
constexpr int delta_tile_tokens = 8;

// For key heads of up to `KeyWidth` channels. A lane has `Columns` neighbouring columns, and of every 32 rows
// it has four neighbours.
template <int KeyWidth, int Columns>
class DeltaPanel {
 public:
  static constexpr int threads = column_lanes * panel_rows / Columns;

  struct Token {
    float query[KeyWidth];
    float key[KeyWidth];
    float values[panel_rows];
  };

  struct Shared {
    Token tiles[2][delta_tile_tokens];
    // Each lane's share of the outputs.
    float shares[delta_tile_tokens][column_lanes][panel_rows];
    float alphas[delta_tile_tokens];
    float betas[delta_tile_tokens];
  };

  __device__ DeltaPanel(const DeltaRule& op, int first_token, int head, int first_column)
      : op_(op),
        first_token_(first_token),
        end_token_(first_token + op.state.places[first_token].step_tokens()),
        head_(head),
        first_column_(first_column) {}

  __device__ void run() {
    if (!op_.state.places[first_token_].is_first()) return;
    fetch_tile(first_token_, shared().tiles[0]);
    std::byte* panel = op_.state.panel(first_token_, head_, first_column_);
    const int stored_rows = op_.state.places[first_token_].position == 0 ? 0 : key_width();
#pragma unroll
    for (int index = 0; index < own_rows; ++index)
      cells_[index] = row_of(index) < stored_rows ? read_cache<Cells>(own_cells(panel, index)) : Cells{};

#pragma unroll 1
    for (int first = first_token_, stage = 0; first < end_token_; first += delta_tile_tokens, stage ^= 1) {
      const int tokens = min(delta_tile_tokens, end_token_ - first);
      share_gates();
      finish_copies<0>();
      __syncthreads();  // This tile has arrived, and the last tile's shares have been read.
      if (first + tokens < end_token_) fetch_tile(first + tokens, shared().tiles[stage ^ 1]);
#pragma unroll 1
      for (int index = 0; index < tokens; ++index) update(shared().tiles[stage][index], index);
      __syncthreads();
      write_outputs(first, tokens);
    }

    if (op_.state.places[first_token_].is_tentative) return;
#pragma unroll
    for (int index = 0; index < own_rows; ++index) {
      if (row_of(index) < key_width()) at<Cells>(own_cells(panel, index)) = cells_[index];
    }
  }

 private:
  static constexpr int own_rows = KeyWidth / column_lanes;
  static constexpr int head_quads = KeyWidth / 4;
  static_assert(threads % head_quads == 0);

  struct alignas(sizeof(float) * Columns) Cells {
    float of[Columns];
  };

  __device__ static Shared& shared() {
    return at<Shared>(dynamic_shared_memory());
  }
  // Neighbouring lanes have neighbouring columns, so that they load the state together.
  __device__ static int share_index() {
    return lane_index() / row_lanes;
  }
  __device__ static int own_columns() {
    return (warp_index() * row_lanes + lane_index() % row_lanes) * Columns;
  }
  __device__ static int row_of(int index) {
    return (index / 4 * column_lanes + share_index()) * 4 + index % 4;
  }
  __device__ static std::byte* own_cells(std::byte* panel, int index) {
    return panel + sizeof(float) * (row_of(index) * panel_rows + own_columns());
  }
  __device__ int key_width() const {
    return op_.state.shape.key_width;
  }
  __device__ float* values_of(int token) const {
    return op_.values.row(token) + head_ * op_.state.shape.value_width + first_column_;
  }

  // Channels past the head's width become zeros, so the rows past it stay zeros.
  __device__ void fetch_tile(int first, Token* tile) {
    const auto copy = [](float* target, const float* source, bool exists) {
      start_copy(reinterpret_cast<std::byte*>(target), reinterpret_cast<const std::byte*>(source), exists);
    };
    const int tokens = min(delta_tile_tokens, end_token_ - first);
    const int channel = threadIdx.x % head_quads * 4;
    const bool exists = channel < key_width();
    const int column = head_ / op_.state.shape.group_size * key_width() + (exists ? channel : 0);
#pragma unroll 1
    for (int index = threadIdx.x / head_quads; index < tokens; index += threads / head_quads) {
      copy(&tile[index].query[channel], op_.queries.row(first + index) + column, exists);
      copy(&tile[index].key[channel], op_.keys.row(first + index) + column, exists);
    }
    if (const int index = threadIdx.x / 4, quad = threadIdx.x % 4 * 4; index < tokens)
      copy(&tile[index].values[quad], values_of(first + index) + quad, true);
    group_copies();
    if (static_cast<int>(threadIdx.x) >= tokens) return;
    step_ = op_.steps.row(first + threadIdx.x)[op_.first_value_head + head_];
    strength_ = op_.strengths.row(first + threadIdx.x)[op_.first_value_head + head_];
  }

  __device__ void share_gates() const {
    if (threadIdx.x >= delta_tile_tokens) return;
    const int head = op_.first_value_head + head_;
    shared().alphas[threadIdx.x] = expf(-expf(op_.log_rates[head]) * softplus(step_ + op_.step_biases[head]));
    shared().betas[threadIdx.x] = sigmoid(strength_);
  }

  __device__ static void load_own_rows(const float* head, float (&channels)[own_rows]) {
#pragma unroll
    for (int index = 0; index < own_rows; index += 4) {
      const float4 quad = at<float4>(head + row_of(index));
      channels[index] = quad.x, channels[index + 1] = quad.y;
      channels[index + 2] = quad.z, channels[index + 3] = quad.w;
    }
  }

  // The lane's share of S^T times this vector.
  __device__ Cells times(const float (&channels)[own_rows]) const {
    Cells sums{};
#pragma unroll
    for (int index = 0; index < own_rows * Columns; ++index) {
      float& sum = sums.of[index % Columns];
      sum = fmaf(cells_[index / Columns].of[index % Columns], channels[index / Columns], sum);
    }
    return sums;
  }

  __device__ void update(const Token& token, int index_in_tile) {
    const float alpha = shared().alphas[index_in_tile];
    const float beta = shared().betas[index_in_tile];
    float key[own_rows];
    float query[own_rows];
    load_own_rows(token.key, key);
    load_own_rows(token.query, query);
    const Cells recalled = times(key);
    Cells deltas = at<Cells>(token.values + own_columns());
#pragma unroll
    for (int column = 0; column < Columns; ++column) {
      float total = recalled.of[column];
#pragma unroll
      for (int distance = row_lanes; distance < warp_lanes; distance *= 2)
        total += __shfl_xor_sync(all_lanes, total, distance);
      deltas.of[column] = beta * fmaf(-alpha, total, deltas.of[column]);
    }
#pragma unroll
    for (int index = 0; index < own_rows * Columns; ++index) {
      float& cell = cells_[index / Columns].of[index % Columns];
      cell = fmaf(key[index / Columns], deltas.of[index % Columns], cell * alpha);
    }
    at<Cells>(&shared().shares[index_in_tile][share_index()][own_columns()]) = times(query);
  }

  // The outputs take the place of the values. A thread adds up four columns of a token.
  __device__ void write_outputs(int first, int tokens) const {
    const int index = threadIdx.x / 4;
    const int column = threadIdx.x % 4 * 4;
    if (index >= tokens) return;
    float4 sums{};
#pragma unroll
    for (const auto& share : shared().shares[index]) sums = sums + at<float4>(share + column);
    at<float4>(values_of(first + index) + column) = sums;
  }

  static_assert(threads >= delta_tile_tokens * panel_rows / 4, "a thread has at most one quad of a tile");

  const DeltaRule& op_;
  int first_token_;
  int end_token_;
  int head_;
  int first_column_;
  // Each of the first threads has these for one token of the next tile.
  float step_ = 0;
  float strength_ = 0;
  Cells cells_[own_rows];
};

// The grid counts panels fastest, then value heads and sequences.
template <int KeyWidth, int Columns>
__global__ void __launch_bounds__(DeltaPanel<KeyWidth, Columns>::threads, 1)
    delta_rule(const __grid_constant__ DeltaRule op) {
  await_earlier_kernels();
  const int panels = op.state.shape.value_width / panel_rows;
  const int head = blockIdx.x / panels;
  DeltaPanel<KeyWidth, Columns>(op, op.state.sequences.first_tokens[head / op.value_heads()],
                                head % op.value_heads(), blockIdx.x % panels * panel_rows)
      .run();
}

template <int KeyWidth, int Columns>
void launch_panels(cudaStream_t stream, const DeltaRule& op) {
  using Panel = DeltaPanel<KeyWidth, Columns>;
  const dim3 blocks(op.state.sequences.count * op.value_heads() * (op.state.shape.value_width / panel_rows));
  launch(delta_rule<KeyWidth, Columns>, {stream, blocks, Panel::threads, sizeof(typename Panel::Shared)}, op);
}

constexpr int gating_warps = 4;

// A warp takes one value head of a token. The grid is [token][heads].
__global__ void norm_and_gate(DeltaRule op) {
  await_earlier_kernels();
  const int head = blockIdx.y * gating_warps + warp_index();
  if (head >= op.value_heads()) return;
  const int width = op.state.shape.value_width;
  const float* values = op.values.row(blockIdx.x) + head * width;
  const float* gates = op.gates.row(blockIdx.x) + head * width;
  float squares = 0;
  for (int channel = 4 * lane_index(); channel < width; channel += 4 * warp_lanes)
    squares = dot(at<float4>(values + channel), at<float4>(values + channel), squares);
  const float scale = norm_scale(op.norm, warp_reduce<Sum>(squares));
  for (int channel = 4 * lane_index(); channel < width; channel += 4 * warp_lanes) {
    const float4 normed = at<float4>(values + channel) * scale * at<float4>(op.norm.weight + channel);
    store_four(op.output.dtype, normed * silu(at<float4>(gates + channel)),
               element(op.output, blockIdx.x, head * width + channel));
  }
}

}  // namespace

// Decode waits for memory, so its lanes take four columns and load 16 bytes at a time. A prompt waits for
// each token's update, which twice as many lanes finish sooner.
void launch_delta_rule(cudaStream_t stream, const DeltaRule& op) {
  if (op.state.shape.key_width > 128) {
    launch_panels<max_delta_head_dim, 2>(stream, op);
  } else if (op.values.rows == op.state.sequences.count) {
    launch_panels<128, 4>(stream, op);
  } else {
    launch_panels<128, 2>(stream, op);
  }
  const dim3 blocks(op.values.rows, divide_up(op.value_heads(), gating_warps));
  launch(norm_and_gate, {stream, blocks, gating_warps * warp_lanes}, op);
}

}  // namespace baton::kernels::cuda
