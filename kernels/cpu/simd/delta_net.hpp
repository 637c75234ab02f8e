// The CPU's gated delta net: the short convolution and the delta rule, each for one head of one sequence.

namespace baton::kernels::cpu::HWY_NAMESPACE {

// The convolution of a run of channels, for all of a sequence's tokens in the step.
class ChannelRun {
 public:
  static constexpr int most_channels = 128;

  ChannelRun(const ShortConv& op, int token, int part, int head, int first_channel)
      : state_(op.state),
        part_(op.parts[part]),
        place_(op.state.places[token]),
        token_(token),
        head_(head),
        taps_(op.state.shape.taps),
        channels_(std::min(most_channels, op.channels_of(part) - first_channel)),
        column_(head * op.channels_of(part) + first_channel),
        state_channel_(op.first_channel_of(part) + first_channel) {
    const float* weights = part_.weights + std::ptrdiff_t{column_} * taps_;
    for (int channel = 0; channel < channels_; ++channel) {
      for (int tap = 0; tap < taps_; ++tap) weights_[tap][channel] = *weights++;
    }
  }

  void run() {
    load_last_inputs();
    for (int index = 0; index < place_.step_tokens(); ++index) convolve(index);
    if (place_.is_tentative) return;
    for (int index = std::max(0, place_.step_tokens() - (taps_ - 1)); index < place_.step_tokens(); ++index) {
      for (int channel = 0; channel < channels_; channel += panel_rows)
        std::copy_n(input(index) + channel, panel_rows, in_state(index, channel));
    }
  }

 private:
  using Channels = std::array<float, most_channels>;

  // `index` counts from the sequence's first token in the step, and is negative for the tokens before that.
  const float* input(int index) const {
    return index >= 0 ? part_.input.row(token_ + index) + column_ : earlier_[-1 - index].data();
  }
  float* in_state(int index, int channel) const {
    return reinterpret_cast<float*>(
        state_.last_input(token_, head_, state_channel_ + channel, place_.first_position + index));
  }

  void load_last_inputs() {
    for (int age = 1; age < taps_; ++age) {
      Channels& row = earlier_[age - 1];
      if (age > place_.first_position) row.fill(0);
      for (int channel = 0; age <= place_.first_position && channel < channels_; channel += panel_rows)
        std::copy_n(in_state(-age, channel), panel_rows, &row[channel]);
    }
  }

  void convolve(int index) const {
    std::array<const float*, max_conv_taps> inputs;
    for (int tap = 0; tap < taps_; ++tap) inputs[tap] = input(index - (taps_ - 1) + tap);
    float* output = part_.output.row(token_ + index) + column_;
    for (int channel = 0; channel < channels_; channel += lanes) {
      Vector sum = splat(0);
      for (int tap = 0; tap < taps_; ++tap)
        sum = hn::MulAdd(load(&weights_[tap][channel]), load(inputs[tap] + channel), sum);
      store(silu(sum), output + channel);
    }
  }

  const DeltaState& state_;
  const ShortConv::Part& part_;
  TokenPlace place_;
  int token_;
  int head_;
  int taps_;
  int channels_;
  int column_;
  int state_channel_;
  alignas(cache_line_bytes) std::array<Channels, max_conv_taps> weights_;
  alignas(cache_line_bytes) std::array<Channels, max_conv_taps> earlier_;  // The latest first.
};

inline void short_conv(const ShortConv& op, int first_token, int part, int head) {
  if (!op.state.places[first_token].is_first()) return;
  const int channels = op.channels_of(part);
  for (int channel = 0; channel < channels; channel += ChannelRun::most_channels)
    ChannelRun(op, first_token, part, head, channel).run();
  if (op.parts[part].length == 0) return;
  for (int index = 0; index < op.state.places[first_token].step_tokens(); ++index) {
    float* values = op.parts[part].output.row(first_token + index) + std::ptrdiff_t{head} * channels;
    const Vector factor = splat(op.parts[part].length /
                                std::sqrt(sum_of_squares(values, channels) + ShortConv::length_epsilon));
    for (int channel = 0; channel < channels; channel += lanes)
      store(load(values + channel) * factor, values + channel);
  }
}

// The delta rule for one value head. The columns of its matrix are independent of each other, so a panel of
// them stays in the L1 cache while a tile of tokens updates it.
class ValueHead {
 public:
  // With heads of 128, the tile's queries and keys take 16 KiB, and a panel 8 KiB.
  static constexpr int most_tokens = 16;
  static_assert(most_tokens >= max_tentative_tokens, "a copy of a panel lasts for one tile");

  ValueHead(const DeltaRule& op, int head) : op_(op), shape_(op.state.shape), head_(head) {}

  void run(int first_token, int tokens) {
    for (int index = 0; index < tokens; ++index) read(first_token + index, tile_[index]);
    const auto panel_at = [&](int column) { return op_.state.panel(first_token, head_, column); };
    for (int column = 0; column < shape_.value_width; column += panel_rows) {
      auto* panel = reinterpret_cast<float*>(panel_at(column));
      if (op_.state.places[first_token].is_tentative) {
        std::copy_n(panel, shape_.row_floats(), tentative_panel_.begin());
        panel = tentative_panel_.data();
      }
      if (op_.state.places[first_token].position == 0) std::fill_n(panel, shape_.row_floats(), 0.0F);
      const std::byte* next = panel_at(std::min(column + panel_rows, shape_.value_width - panel_rows));
      for (int index = 0; index < tokens; ++index) {
        for (int lane = 0; lane < panel_rows; lane += lanes)
          update(tile_[index], column + lane, panel + lane, next);
      }
    }
    for (int index = 0; index < tokens; ++index) write(first_token + index, tile_[index].results.data());
  }

 private:
  using Channels = std::array<float, max_delta_head_dim>;

  // A token's inputs are copied, because the rows of a table can all fall into the same sets of the cache.
  struct alignas(cache_line_bytes) Token {
    Channels query;
    Channels key;
    Channels results;  // At first its values.
    float alpha;
    float beta;
  };

  void read(int token, Token& into) const {
    const std::ptrdiff_t key_column = std::ptrdiff_t{head_} / shape_.group_size * shape_.key_width;
    std::copy_n(op_.queries.row(token) + key_column, shape_.key_width, into.query.begin());
    std::copy_n(op_.keys.row(token) + key_column, shape_.key_width, into.key.begin());
    std::copy_n(op_.values.row(token) + value_column(), shape_.value_width, into.results.begin());
    const int head = op_.first_value_head + head_;
    const float step = op_.steps.row(token)[head] + op_.step_biases[head];
    const float softplus = std::max(step, 0.0F) + std::log1p(std::exp(-std::abs(step)));
    const float exponent = -std::exp(op_.log_rates[head]) * softplus;
    into.alpha = exponent < -exp_limit ? 0 : std::exp(exponent);
    into.beta = 1 / (1 + std::exp(-op_.strengths.row(token)[head]));
  }

  // Each sum is four interleaved ones, so that the multiply-adds do not wait for each other.
  HWY_INLINE void update(Token& token, int column, float* HWY_RESTRICT cells,
                         const std::byte* next_panel) const {
    constexpr int chains = 4;
    const int rows = shape_.key_width;
    Vector sums[chains] = {splat(0), splat(0), splat(0), splat(0)};
    const auto take_total = [&] {
      const Vector total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
      sums[0] = sums[1] = sums[2] = sums[3] = splat(0);
      return total;
    };
    for (std::ptrdiff_t first = 0; first < rows; first += chains) {
      HWY_UNROLL(4)
      for (int chain = 0; chain < chains; ++chain) {
        const std::ptrdiff_t row = first + chain;
        sums[chain] = hn::MulAdd(load(cells + row * panel_rows), splat(token.key[row]), sums[chain]);
      }
    }
    const Vector alpha = splat(token.alpha);
    const Vector delta = splat(token.beta) * hn::NegMulAdd(alpha, take_total(), load(&token.results[column]));
    const bool prefetches = &token == tile_.data();
    for (std::ptrdiff_t first = 0; first < rows; first += chains) {
      if (prefetches)
        prefetch_bytes(next_panel + first * cache_line_bytes, std::size_t{chains} * cache_line_bytes);
      HWY_UNROLL(4)
      for (int chain = 0; chain < chains; ++chain) {
        const std::ptrdiff_t row = first + chain;
        const Vector cell = hn::MulAdd(splat(token.key[row]), delta, load(cells + row * panel_rows) * alpha);
        store(cell, cells + row * panel_rows);
        sums[chain] = hn::MulAdd(cell, splat(token.query[row]), sums[chain]);
      }
    }
    store(take_total(), &token.results[column]);
  }

  void write(int token, float* results) const {
    normalize(op_.norm, results, results);
    const float* gates = op_.gates.row(token) + value_column();
    float* output = op_.output.row(token) + value_column();
    for (int column = 0; column < shape_.value_width; column += lanes)
      store(load(results + column) * silu(load(gates + column)), output + column);
  }

  std::ptrdiff_t value_column() const { return std::ptrdiff_t{head_} * shape_.value_width; }

  const DeltaRule& op_;
  DeltaShape shape_;
  int head_;
  std::array<Token, most_tokens> tile_;
  alignas(cache_line_bytes) std::array<float, std::size_t{max_delta_head_dim} * panel_rows> tentative_panel_;
};

inline void delta_rule(const DeltaRule& op, int first_token, int value_head) {
  if (!op.state.places[first_token].is_first()) return;
  ValueHead head(op, value_head);
  const int tokens = op.state.places[first_token].step_tokens();
  for (int done = 0; done < tokens; done += ValueHead::most_tokens)
    head.run(first_token + done, std::min(ValueHead::most_tokens, tokens - done));
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
