// Adds up a token's results from the experts of a MoE, with the router's weights.

namespace baton::kernels::cpu::HWY_NAMESPACE {

class ExpertSum {
 public:
  ExpertSum(const Moe& op, int token) : op_(op), token_(token) {
    if (op.addend_gates.data != nullptr) gate_ = 1 / (1 + std::exp(-*op.addend_gates.row(token)));
    int count = 0;
    for (int slice = 0; slice < std::ssize(op.slice_ends); ++slice) {
      const int first = slice == 0 ? 0 : op.slice_ends[slice - 1];
      for (int choice = token * op.picks; choice < (token + 1) * op.picks; ++choice) {
        const int expert = op.own_expert(choice);
        if (expert >= first && expert < op.slice_ends[slice])
          terms_[count++] = {op.results.row(choice), op.choices[choice].weight};
      }
      term_ends_[slice] = count;
    }
  }

  HWY_INLINE Vector at(int column) const {
    const int slices = static_cast<int>(op_.slice_ends.size());
    Vector sums[max_slices] = {};
    for (int slice = 0, term = 0; slice < slices; ++slice) {
      Vector sum =
          op_.addends != nullptr ? load(op_.addend(slice, token_) + column) * splat(gate_) : splat(0);
      for (; term < term_ends_[slice]; ++term)
        sum += splat(terms_[term].weight) * load(terms_[term].row + column);
      sums[slice] = sum;
    }
    for (int gap = 1; gap < slices; gap *= 2) {
      for (int slice = 0; slice < slices; slice += 2 * gap) sums[slice] += sums[slice + gap];
    }
    return sums[0];
  }

 private:
  struct Term {
    const float* row;
    float weight;
  };

  const Moe& op_;
  int token_;
  float gate_ = 1;
  std::array<Term, max_experts_per_token> terms_;  // By slice, and then in the order of the choices.
  std::array<int, max_slices> term_ends_;
};

inline void add_expert_results(const Moe& op, int token) {
  const ExpertSum sum(op, token);
  for (int column = 0; column < op.output.width; column += lanes)
    store(sum.at(column), op.output.row(token) + column);
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
