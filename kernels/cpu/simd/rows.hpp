// The CPU kernels that work on one token's row: RMS norms, RoPE, the store into the KV cache, the search for
// overflows, and passes over logits.

namespace baton::kernels::cpu::HWY_NAMESPACE {

HWY_INLINE float sum_of_squares(const float* values, int width) {
  Vector squares = splat(0);
  for (int index = 0; index < width; index += lanes) {
    squares = hn::MulAdd(load(values + index), load(values + index), squares);
  }
  return sum_of_lanes(squares);
}

HWY_INLINE Vector inverse_rms(const Norm& norm, const float* input) {
  const float mean = sum_of_squares(input, padded(norm.size)) / static_cast<float>(norm.size);
  return splat(1 / std::sqrt(mean + norm.epsilon));
}

inline void normalize(const Norm& norm, const float* input, float* output) {
  const Vector scale = inverse_rms(norm, input);
  for (int index = 0; index < padded(norm.size); index += lanes) {
    store(load(input + index) * scale * load(norm.weight + index), output + index);
  }
}

inline void add_update(const AddNorm& op, const float* update, float* residual) {
  const float* weight = op.update_norm.weight;
  const Vector scale = weight != nullptr ? inverse_rms(op.update_norm, update) : splat(1);
  for (int index = 0; index < op.residual.width; index += lanes) {
    const Vector term = with_bias(update, op.bias, index);
    store(load(residual + index) + (weight != nullptr ? term * scale * load(weight + index) : term),
          residual + index);
  }
}

inline void add_norm(const AddNorm& op, int token) {
  float* residual = op.residual.row(token);
  if (op.update != nullptr) add_update(op, op.update + (residual - op.residual.data), residual);
  for (int index = 0; op.factor != nullptr && index < op.residual.width; index += lanes)
    store(load(residual + index) * splat(*op.factor), residual + index);
  if (op.output.data == nullptr) return;
  if (op.norm.weight != nullptr) return normalize(op.norm, residual, op.output.row(token));
  std::memmove(op.output.row(token), residual, sizeof(float) * op.residual.width);
}

inline void rotate(float* head, const float* cosines, int half) {
  const float* sines = cosines + half;
  int index = 0;
  for (; index + lanes <= half; index += lanes) {
    const Vector low = load(head + index);
    const Vector high = load(head + half + index);
    store(low * load(cosines + index) - high * load(sines + index), head + index);
    store(high * load(cosines + index) + low * load(sines + index), head + half + index);
  }
  for (; index < half; ++index) {
    const float low = head[index];
    const float high = head[half + index];
    head[index] = low * cosines[index] - high * sines[index];
    head[half + index] = high * cosines[index] + low * sines[index];
  }
}

inline void apply_rope_to_heads(const RopeAndStore& op, int token, const Activations& heads,
                                const Norm& norm) {
  const float* cosines = op.cos_sin + static_cast<std::ptrdiff_t>(token) * op.rope_channels;
  for (int column = 0; column < heads.width; column += op.cache.head_width) {
    float* head = heads.row(token) + column;
    if (norm.weight != nullptr) normalize(norm, head, head);
    rotate(head, cosines, op.rope_channels / 2);
  }
}

// A head's channels times a factor, in the cache's type.
template <Dtype Type>
class NarrowedHead {
 public:
  HWY_INLINE NarrowedHead(const float* head, int width, float factor) {
    for (int channel = 0; channel < width; channel += lanes) {
      const Vector values = load(head + channel) * splat(factor);
      if constexpr (Type == Dtype::f32) {
        store(values, &elements_[channel]);
      } else if constexpr (Type == Dtype::bf16) {
        // As narrow_to_bf16() does.
        const auto bits = hn::BitCast(Words(), values);
        const auto rounded =
            bits + hn::Set(Words(), 0x7fff) + (hn::ShiftRight<16>(bits) & hn::Set(Words(), 1));
        const auto is_nan = hn::RebindMask(Words(), hn::IsNaN(values));
        const auto narrow = hn::IfThenElse(is_nan, hn::Set(Words(), 0x7fc0), hn::ShiftRight<16>(rounded));
        const hn::Rebind<Element, Floats> halves;
        hn::StoreU(hn::DemoteTo(halves, hn::BitCast(Integers(), narrow)), halves, &elements_[channel]);
      } else {
        for (int index = channel; index < channel + lanes; ++index)
          elements_[index] = narrow_to_fp8(head[index] * factor);
      }
    }
  }

  HWY_INLINE void copy(int channel, int count, std::byte* target) const {
    std::memcpy(target, &elements_[channel], sizeof(Element) * count);
  }

 private:
  using Element = std::conditional_t<Type == Dtype::f32, float, hwy::UnsignedFromSize<element_bytes(Type)>>;

  std::array<Element, max_head_dim> elements_;
};

template <Dtype Type>
void store_heads(const RopeAndStore& op, int token) {
  constexpr int word = word_columns(Type);
  constexpr std::size_t word_bytes = bytes_of(Type, word);
  const int width = op.cache.head_width;
  const KvSlot slot = op.slots[token];
  const Matrix key_shape = Matrix::dense(nullptr, Type, page_tokens, width);
  const Matrix value_shape = Matrix::dense(nullptr, Type, width, page_tokens);
  for (int head = 0; head < op.cache.heads; ++head) {
    const std::ptrdiff_t column = std::ptrdiff_t{head} * width;
    std::byte* block = op.block_of(token, head);
    const NarrowedHead<Type> key(op.keys.row(token) + column, width, 1 / op.cache.key_scale(head));
    std::byte* key_lane = block + key_shape.offset(slot.index, 0);
    for (int channel = 0; channel < width; channel += word, key_lane += word_bytes * panel_rows)
      key.copy(channel, word, key_lane);

    const NarrowedHead<Type> value(op.values.row(token) + column, width, 1 / op.cache.value_scale(head));
    std::byte* value_column = block + op.cache.matrix_bytes() + value_shape.offset(0, slot.index);
    for (int channel = 0; channel < width; channel += panel_rows, value_column += value_shape.panel_stride) {
      HWY_UNROLL(16)
      for (int row = 0; row < panel_rows; ++row)
        value.copy(channel + row, 1, value_column + row * word_bytes);
    }
  }
}

inline void rope_and_store(const RopeAndStore& op, int token) {
  apply_rope_to_heads(op, token, op.queries, op.query_norm);
  if (op.cache.heads == 0) return;
  apply_rope_to_heads(op, token, op.keys, op.key_norm);
  for (int column = 0; op.value_norm.weight != nullptr && column < op.values.width;
       column += op.cache.head_width)
    normalize(op.value_norm, op.values.row(token) + column, op.values.row(token) + column);
  if (op.cache.dtype == Dtype::bf16) {
    store_heads<Dtype::bf16>(op, token);
  } else if (op.cache.dtype == Dtype::fp8) {
    store_heads<Dtype::fp8>(op, token);
  } else {
    store_heads<Dtype::f32>(op, token);
  }
}

inline bool any_overflowed(std::span<const float> values) {
  // As integers, magnitudes keep their order, and NaN is the greatest.
  auto largest = hn::Zero(Integers());
  for (; values.size() >= lanes; values = values.subspan(lanes))
    largest = hn::Max(largest, hn::BitCast(Integers(), hn::Abs(load(values.data()))));
  return has_overflowed(std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(Integers(), largest)))) ||
         std::ranges::any_of(values, has_overflowed);
}

inline int find_logit(std::span<const float> logits, float highest) {
  int first = 0;
  while (hn::AllFalse(Floats(), load(&logits[first]) == splat(highest))) first += lanes;
  return first + static_cast<int>(hn::FindFirstTrue(Floats(), load(&logits[first]) == splat(highest)));
}

inline float clamp_logits(std::span<float> logits) {
  const Vector lowest = splat(-logit_limit);
  Vector highest = lowest;
  for (std::size_t index = 0; index < logits.size(); index += lanes) {
    const Vector raw = load(&logits[index]);
    const Vector clamped = hn::IfThenElse(raw > lowest, hn::Min(raw, splat(logit_limit)), lowest);
    store(clamped, &logits[index]);
    highest = hn::Max(highest, clamped);
  }
  return max_of_lanes(highest);
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
