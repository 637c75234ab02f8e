// Groups a MoE step's choices (token and expert pairs) by expert, so that each expert's weights are read once
// for all its tokens.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/ops/moe.hpp"

namespace baton::kernels::cpu {

class ExpertGroups {
 public:
  // A range of `choices()` that all go to one expert.
  struct Run {
    int expert = 0;
    int first = 0;
    int count = 0;
  };

  void assign(const Moe& op, int longest_run) {
    choices_.clear();
    for (int choice = 0; choice < op.input.rows * op.picks; ++choice) {
      if (op.own_expert(choice) >= 0) choices_.push_back(choice);
    }
    std::ranges::sort(choices_, {}, [&](int choice) { return std::pair(op.own_expert(choice), choice); });
    runs_.clear();
    for (int index = 0; index < std::ssize(choices_); ++index) {
      const int expert = op.own_expert(choices_[index]);
      if (runs_.empty() || runs_.back().expert != expert || runs_.back().count == longest_run) {
        runs_.push_back({expert, index});
      }
      runs_.back().count += 1;
    }
  }

  const std::int32_t* choices() const { return choices_.data(); }
  const std::vector<Run>& runs() const { return runs_; }

 private:
  std::vector<std::int32_t> choices_;
  std::vector<Run> runs_;
};

}  // namespace baton::kernels::cpu
