#include "kernels/check/sample_steps.hpp"

namespace baton::kernels::check {
namespace {

// A state's rows follow another layer's, so they start in the middle of a page.
constexpr int state_rows_per_page = 3;
constexpr int first_state_row = 1;

}  // namespace

StatePool::StatePool(DeviceArrays& arrays, int sequences, int heads, int rows, std::size_t row_bytes)
    : sequence_pages_(divide_up(first_state_row + rows, state_rows_per_page)) {
  const std::vector<std::int32_t> pages = pages_backwards(sequences * sequence_pages_);
  tables_ = arrays.copy_of(pages);
  const std::size_t head_stride = state_rows_per_page * row_bytes;
  std::byte* data = arrays.copy_of(std::vector(pages.size() * heads * head_stride, std::byte{0xff}));
  rows_ = {{data, heads * head_stride, row_bytes, state_rows_per_page, first_state_row}, head_stride};
}

TokenInputs::TokenInputs(std::mt19937& random, int heads, int head_dim, int head_width, float bound)
    : width_(heads * head_width), values_(coarse_floats(random, std::size_t{period} * width_, bound)) {
  for (std::size_t index = 0; index < values_.size(); ++index) {
    if (static_cast<int>(index % head_width) >= head_dim) values_[index] = 0;
  }
}

std::span<const float> TokenInputs::at(int sequence, int position) const {
  const std::size_t row = (position + 29 * sequence) % period;
  return std::span(values_).subspan(row * width_, width_);
}

SampleStep::SampleStep(Device& device, const StatePool& pool, std::span<const Chunk> chunks)
    : arrays(device), chunks_(chunks) {
  std::vector<std::int32_t> first_tokens;
  for (const Chunk& chunk : chunks) {
    first_tokens.push_back(tokens());
    const int end = chunk.first_position + chunk.tokens;
    for (int position = chunk.first_position; position < end; ++position) {
      host_places.push_back(
          {position, chunk.first_position, end, 0, pool.state_table(chunk.sequence), fresh_blocks});
    }
    fresh_blocks += (end - 1) / page_tokens - chunk.first_position / page_tokens;
  }
  places = {arrays.copy_of(host_places), pool.tables()};
  sequences = {arrays.copy_of(first_tokens), static_cast<int>(chunks.size())};
}

Activations SampleStep::table(const TokenInputs& inputs) {
  std::vector<float> values;
  for (const Chunk& chunk : chunks_) {
    for (int index = 0; index < chunk.tokens; ++index) {
      const std::span row = inputs.at(chunk.sequence, chunk.first_position + index);
      values.insert(values.end(), row.begin(), row.end());
    }
  }
  return {arrays.copy_of(values), tokens(), inputs.width()};
}

}  // namespace baton::kernels::check
