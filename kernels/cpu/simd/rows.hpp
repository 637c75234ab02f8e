// The CPU kernels that work on one token's row: RMS norms, RoPE, the store into the KV cache, and clamping
// logits.

namespace baton::kernels::cpu::HWY_NAMESPACE {

inline void normalize(const Norm& norm, const float* input, float* output) {
  const int width = padded(norm.size);
  Vector squares = splat(0);
  for (int index = 0; index < width; index += lanes) {
    squares = hn::MulAdd(load(input + index), load(input + index), squares);
  }
  const float mean = sum_of_lanes(squares) / static_cast<float>(norm.size);
  const Vector scale = splat(1 / std::sqrt(mean + norm.epsilon));
  for (int index = 0; index < width; index += lanes) {
    store(load(input + index) * scale * load(norm.weight + index), output + index);
  }
}

inline void add_norm(const AddNorm& op, int token) {
  float* residual = op.residual.row(token);
  if (op.update != nullptr) {
    const float* update = op.update + (residual - op.residual.data);
    for (int index = 0; index < op.residual.width; index += lanes) {
      store(load(residual + index) + with_bias(update, op.bias, index), residual + index);
    }
  }
  normalize(op.norm, residual, op.output.row(token));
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
  const float* cosines = op.cos_sin + static_cast<std::ptrdiff_t>(token) * op.head_dim;
  for (int column = 0; column < heads.width; column += op.cache.head_width) {
    float* head = heads.row(token) + column;
    if (norm.weight != nullptr) normalize(norm, head, head);
    rotate(head, cosines, op.head_dim / 2);
  }
}

template <Dtype Type>
HWY_INLINE void store_as(float value, std::byte* element) {
  if constexpr (Type == Dtype::bf16) {
    const std::uint16_t bits = narrow_to_bf16(value);
    std::memcpy(element, &bits, sizeof bits);
  } else if constexpr (Type == Dtype::fp8) {
    *element = std::byte{narrow_to_fp8(value)};
  } else {
    std::memcpy(element, &value, sizeof value);
  }
}

template <Dtype Type>
void store_heads(const RopeAndStore& op, int token) {
  const int width = op.cache.head_width;
  const KvSlot slot = op.slots[token];
  const Matrix key_shape = Matrix::dense(nullptr, Type, page_tokens, width);
  const Matrix value_shape = Matrix::dense(nullptr, Type, width, page_tokens);
  const float* key = op.keys.row(token);
  const float* value = op.values.row(token);
  for (int head = 0; head < op.cache.heads; ++head, key += width, value += width) {
    std::byte* keys = op.cache.block(slot.page, head);
    std::byte* values = keys + op.cache.matrix_bytes();
    const float key_factor = 1 / op.cache.key_scale(head);
    const float value_factor = 1 / op.cache.value_scale(head);
    for (int channel = 0; channel < width; ++channel) {
      store_as<Type>(key[channel] * key_factor, keys + key_shape.offset(slot.index, channel));
      store_as<Type>(value[channel] * value_factor, values + value_shape.offset(channel, slot.index));
    }
  }
}

inline void rope_and_store(const RopeAndStore& op, int token) {
  apply_rope_to_heads(op, token, op.queries, op.query_norm);
  apply_rope_to_heads(op, token, op.keys, op.key_norm);
  if (op.cache.dtype == Dtype::bf16) {
    store_heads<Dtype::bf16>(op, token);
  } else if (op.cache.dtype == Dtype::fp8) {
    store_heads<Dtype::fp8>(op, token);
  } else {
    store_heads<Dtype::f32>(op, token);
  }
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
