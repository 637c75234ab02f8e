#include "tests/kernels/cuda/emulator/dry_run.hpp"

#include <dlfcn.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <string>
#include <tuple>

#include "tests/kernels/cuda/emulator/grid.hpp"

namespace baton::emulator {
namespace {

using namespace kernels;

// The keys of a segment of attention, and the heads of MLA's smallest block.
constexpr int segment_keys = 128;
constexpr int block_heads = 16;
// A GEMM's block with fewer columns would spend longer on meeting the others than on its MMAs.
constexpr int least_block_columns = 512;

void write_line(const std::string& kernel, double blocks, double busy, Need need, double streamed) {
  std::FILE* file = std::fopen(std::getenv("EMULATED_DRY_RUN"), "a");
  require(file != nullptr, "the dry run's file can be written");
  std::fprintf(file, "%s\t%.0f\t%.0f\t%.0f\t%.0f\t%.0f\t%.0f\n", kernel.c_str(), blocks, busy,
               need.most_blocks, streamed, need.bytes, need.flops);
  std::fclose(file);
}

struct Sampled {
  double busy_blocks = 0;
  double streamed = 0;
};

// A launch with little arithmetic runs whole. Otherwise the sample's stride is out of step with the grid.
Sampled run_sample(const LaunchShape& shape, std::size_t blocks, Need need,
                   const std::function<void()>& thread) {
  const bool is_light = need.flops > 0 && need.flops < 3e8 && need.bytes < 3e7;
  const double affordable = 1e8 * static_cast<double>(blocks) / std::max(need.flops, 32 * need.bytes);
  std::size_t stride =
      need.flops == 0 ? blocks
                      : std::max<std::size_t>(1, blocks / std::llround(std::clamp(affordable, 2.0, 64.0)));
  while (need.flops > 0 && std::gcd(stride, 2 * blocks) != 1) ++stride;
  if (is_light) stride = 1;
  std::set<std::tuple<unsigned, unsigned, unsigned>> ran;
  std::set<std::tuple<unsigned, unsigned, unsigned>> busy;
  streamed_bytes = 0;
  run_grid(
      shape.blocks, shape.threads, shape.shared_bytes,
      [&] {
        const double before = streamed_bytes;
        thread();
        ran.emplace(blockIdx.x, blockIdx.y, blockIdx.z);
        if (streamed_bytes > before) busy.emplace(blockIdx.x, blockIdx.y, blockIdx.z);
      },
      stride);
  const double factor = static_cast<double>(blocks) / static_cast<double>(ran.size());
  return {factor * static_cast<double>(busy.size()), factor * streamed_bytes};
}

}  // namespace

bool is_dry_run() {
  static const bool is_set = std::getenv("EMULATED_DRY_RUN") != nullptr;
  return is_set;
}

Need need_of_op(const cuda::Gemms& gemms) {
  Need need;
  for (int index = 0; index < gemms.count; ++index) {
    const Gemm& op = gemms.ops[index];
    const int rows = gemms.group_rows[index];
    std::map<int, int> tokens_of_groups;
    for (int group = 0; group < gemms.groups && gemms.experts.tiles == nullptr; ++group)
      tokens_of_groups[group] = op.input.rows;
    for (const cuda::TokenTile& tile : std::span(gemms.experts.tiles, gemms.experts.tile_count)) {
      if (tile.count > 0) tokens_of_groups[tile.group] += tile.count;
    }
    for (const auto& [group, tokens] : tokens_of_groups) {
      need.bytes += static_cast<double>(Matrix::dense_bytes(op.weights.type(), rows, op.weights.columns)) +
                    2.0 * tokens * op.weights.columns;
      need.flops += 2.0 * tokens * rows * op.weights.columns;
      need.most_blocks += 1.0 * divide_up(rows, (op.swiglu ? 2 : 1) * panel_rows) * divide_up(tokens, 32) *
                          std::max(1, op.weights.columns / least_block_columns);
    }
  }
  return need;
}

Need need_of_op(const Gqa& op) {
  Need need;
  for (const QueryBlock& block : std::span(op.blocks, op.block_count)) {
    const int first_key = op.cache.window.first_visible(block.first_position);
    const int end = block.first_position + block.tokens;
    need.bytes += 2.0 * (end - first_key) * op.cache.heads *
                  static_cast<double>(bytes_of(op.cache.dtype, op.cache.head_width));
    for (int position = block.first_position; position < end; ++position)
      need.flops += 4.0 * (position + 1 - op.cache.window.first_visible(position)) * op.queries.width;
    const int segments = divide_up(end, segment_keys) - first_key / segment_keys;
    need.most_blocks += 1.0 * op.cache.heads * segments;
  }
  return need;
}

Need need_of_op(const Mla& op) {
  Need need;
  for (int token = 0; token < op.queries.rows; ++token) {
    need.bytes += op.rows_of(token) * static_cast<double>(op.cache.format.bytes());
    need.flops += 4.0 * op.rows_of(token) * op.queries.width;
    need.most_blocks += 1.0 * divide_up(op.heads(), block_heads) * divide_up(op.rows_of(token), segment_keys);
  }
  return need;
}

Need need_of_op(const DeltaRule& op) {
  const DeltaShape& shape = op.state.shape;
  const double cells = 1.0 * op.value_heads() * shape.key_width * shape.value_width;
  // A cell takes three multiply-adds and a multiplication for each token.
  Need need{.bytes = 1.0 * sizeof(float) * op.values.rows * op.state.key_heads * shape.channels(),
            .flops = 7 * cells * op.values.rows};
  for (const int token : std::span(op.state.sequences.first_tokens, op.state.sequences.count)) {
    if (op.state.places[token].position > 0) need.bytes += sizeof(float) * cells;
    need.most_blocks += op.state.key_heads * shape.matrix_rows();
  }
  return need;
}

Need need_of_op(const IndexerTopK& op, const cuda::IndexTurn& turn) {
  Need need;
  for (int token = turn.first_token; token < turn.first_token + turn.tokens; ++token) {
    const int keys = op.keys_of(token) > op.top_k ? op.keys_of(token) : 0;
    need.bytes += keys * static_cast<double>(op.cache.key_bytes());
    need.flops += 2.0 * keys * op.queries.width;
    need.most_blocks += divide_up(keys, index_page_keys);
  }
  return need;
}

Need need_of_op(const Route& op) {
  std::mt19937 random(1);
  std::vector<int> experts(op.rule.experts);
  std::iota(experts.begin(), experts.end(), 0);
  for (int token = 0; token < op.scores.rows; ++token) {
    std::ranges::shuffle(experts, random);
    // A single token meets the same share of each rank's experts as it does on average, rounded up.
    for (int pick = 0; pick < op.rule.picks; ++pick) {
      op.choices[token * op.rule.picks + pick] = {
          op.scores.rows == 1 ? pick * op.rule.experts / op.rule.picks : experts[pick], 1};
    }
  }
  return {.is_done = true};
}

Need need_of_op(const Moe&, const cuda::TokenTile*) {
  return {.makes_table = true};
}

void count_launch(void* kernel, const LaunchShape& shape, Need need, const std::function<void()>& thread) {
  const std::size_t blocks = std::size_t{shape.blocks.x} * shape.blocks.y * shape.blocks.z;
  require(blocks < std::size_t{1} << 31, "a grid has fewer than 2^31 blocks");
  Dl_info module{};
  dladdr(kernel, &module);
  // Layers repeat their launches.
  static std::map<std::tuple<void*, std::size_t, double, double>, Sampled> known;
  const auto [entry, is_new] = known.try_emplace({kernel, blocks, need.bytes, need.flops});
  if (!need.is_done && (is_new || need.makes_table)) entry->second = run_sample(shape, blocks, need, thread);
  // A kernel that only folds or selects has the arguments of the one before it, but streams nothing.
  if (entry->second.streamed == 0) need = {};
  write_line(std::to_string(static_cast<char*>(kernel) - static_cast<char*>(module.dli_fbase)),
             static_cast<double>(blocks), entry->second.busy_blocks, need, entry->second.streamed);
}

void count_library_call(Need need) {
  write_line("cuBLASLt", 0, 0, need, need.bytes);
}

}  // namespace baton::emulator
