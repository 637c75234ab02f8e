// Runs the same tokens in different steps, through a layer that keeps a state for each sequence.
#pragma once

#include <map>

#include "kernels/check/sample_layers.hpp"
#include "tests/kernels/arrays.hpp"

namespace baton::kernels::testing {

using check::Chunk;

// Cuts each sequence's tokens into chunks, and returns the results by sequence and then by position. Sequence
// s takes the sizes in turn from `sizes[s]` on, so one step has chunks of different sizes.
template <class Layer>
std::vector<float> run_in_chunks(Layer& layer, std::vector<Chunk> left, const std::vector<int>& sizes) {
  std::map<int, std::vector<float>> of_sequences;
  for (std::size_t turn = 0; !left.empty(); ++turn) {
    std::vector<Chunk> step;
    int tokens = 0;
    for (Chunk& rest : left) {
      const int size = std::min(rest.tokens, sizes[(turn + rest.sequence) % sizes.size()]);
      step.push_back({rest.sequence, rest.first_position, size});
      rest = {rest.sequence, rest.first_position + size, rest.tokens - size};
      tokens += size;
    }
    std::erase_if(left, [](const Chunk& rest) { return rest.tokens == 0; });
    const std::vector<float> results = layer.step(step);
    auto next = results.begin();
    for (const Chunk& chunk : step) {
      const auto end = next + std::ssize(results) / tokens * chunk.tokens;
      std::copy(std::exchange(next, end), end, std::back_inserter(of_sequences[chunk.sequence]));
    }
  }
  std::vector<float> all;
  for (const auto& [sequence, results] : of_sequences) all = joined(std::move(all), results);
  return all;
}

}  // namespace baton::kernels::testing
