// Saves the state of a step's tentative sequences, and puts it back when it goes out of scope. So a reference
// kernel can write its state token by token, whether the tokens are tentative or not.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/ops/delta_net.hpp"
#include "kernels/ops/mla.hpp"

namespace baton::kernels::reference {

class SavedState {
 public:
  SavedState(const DeltaState& state, int tokens) {
    for (const int token : tentative_sequences(state.places, tokens)) {
      for (int head = 0; head < state.key_heads; ++head) {
        for (int row = 0; row < state.shape.rows(); ++row)
          save(state.rows.at(state.places.state(token), head, row), state.shape.row_floats());
      }
    }
  }

  explicit SavedState(const Compress& op) {
    for (const int token : tentative_sequences(op.places, op.values.rows)) {
      for (int row = 0; row < Compress::sum_rows * (op.overlaps ? 2 : 1); ++row)
        save(op.sums.at(op.places.state(token), row), op.output.width);
    }
  }

  SavedState(const SavedState&) = delete;
  ~SavedState() {
    for (const auto& [row, bytes] : rows_) std::ranges::copy(bytes, row);
  }

 private:
  static std::vector<int> tentative_sequences(Places places, int tokens) {
    std::vector<int> first_tokens;
    for (int token = 0; token < tokens; ++token) {
      if (places[token].is_tentative && places[token].is_first()) first_tokens.push_back(token);
    }
    return first_tokens;
  }

  void save(std::byte* row, int floats) {
    rows_.emplace_back(row, std::vector(row, row + sizeof(float) * floats));
  }

  std::vector<std::pair<std::byte*, std::vector<std::byte>>> rows_;
};

}  // namespace baton::kernels::reference
