// Turns a row of f32 activations into the form that a tile loop takes. A row depends on its own token alone.

namespace baton::kernels::cpu::HWY_NAMESPACE {

inline constexpr int block_vectors = scale_columns / lanes;
using BlockVectors = Vector[block_vectors];

// The Hadamard transform of quantize.hpp. Each round takes the sum and the difference of values `gap` apart.
HWY_INLINE void load_rotated(const float* input, BlockVectors& block) {
  const auto indices = hn::Iota(Integers(), 0);
  HWY_UNROLL(8)
  for (int vector = 0; vector < block_vectors; ++vector, input += lanes) {
    Vector values = load(input);
    HWY_UNROLL(4)
    for (int gap = 1; gap < lanes; gap *= 2) {
      const auto bit = hn::Set(Integers(), gap);
      const Vector signs =
          hn::IfThenElse(hn::RebindMask(Floats(), hn::TestBit(indices, bit)), splat(-1), splat(1));
      values = hn::MulAdd(values, signs,
                          hn::TableLookupLanes(values, hn::IndicesFromVec(Floats(), indices ^ bit)));
    }
    block[vector] = values;
  }
  HWY_UNROLL(3)
  for (int gap = 1; gap < block_vectors; gap *= 2) {
    HWY_UNROLL(8)
    for (int low = 0; low < block_vectors; ++low) {
      if ((low & gap) != 0) continue;
      const Vector difference = block[low] - block[low + gap];
      block[low] += block[low + gap];
      block[low + gap] = difference;
    }
  }
}

enum class Combining : std::uint8_t { sum, largest };

// Lane i of the result combines the lanes of vector i, which takes far fewer steps than one vector at a time.
template <Combining How>
HWY_INLINE IntegerVector combine_lanes(IntegerVector (&vectors)[lanes], int count) {
  HWY_UNROLL(4)
  for (int width = lanes; width > 1; width /= 2, count = (count + 1) / 2) {
    for (int index = 0; index < count; index += 2) {
      const IntegerVector low = vectors[index];
      const IntegerVector high = vectors[std::min(index + 1, count - 1)];
      const IntegerVector even = hn::ConcatEven(Integers(), high, low);
      const IntegerVector odd = hn::ConcatOdd(Integers(), high, low);
      vectors[index / 2] = How == Combining::sum ? even + odd : hn::Max(even, odd);
    }
  }
  return vectors[0];
}

// Rounds up to `lanes` consecutive blocks to 8 bits. `target_of` gives each block's place. A value that is
// not finite gives a scale that is not, so the GEMM does not hide it.
template <class TargetOf>
HWY_INLINE void round_blocks(const float* input, int count, Dtype weights, TargetOf target_of) {
  constexpr float least_magnitude = 1e-30F;  // Keeps the scale of a block of zeros above 0.
  BlockVectors blocks[lanes];
  IntegerVector partial[lanes];
  for (int index = 0; index < count; ++index, input += scale_columns) {
    load_rotated(input, blocks[index]);
    // As integers, magnitudes keep their order, and NaN is the greatest.
    auto magnitudes = hn::BitCast(Integers(), splat(least_magnitude));
    HWY_UNROLL(8)
    for (const Vector values : blocks[index])
      magnitudes = hn::Max(magnitudes, hn::BitCast(Integers(), hn::Abs(values)));
    partial[index] = magnitudes;
  }
  const Vector largest = hn::BitCast(Floats(), combine_lanes<Combining::largest>(partial, count));
  std::array<float, lanes> inverses;
  std::array<float, lanes> scales;
  store(splat(127) / largest, inverses.data());
  store(largest * splat(1.0F / 127), scales.data());

  for (int index = 0; index < count; ++index) {
    InputBlock& rounded = target_of(index);
    auto total = hn::Zero(Integers());
    HWY_UNROLL(8)
    for (std::size_t vector = 0; vector < block_vectors; ++vector) {
      // Adding 1.5 * 2^23 rounds to an integer, which lands in the low bits.
      const auto bits =
          hn::BitCast(Words(), hn::MulAdd(blocks[index][vector], splat(inverses[index]), splat(0x1.8p23F)));
      const hn::Rebind<std::uint8_t, Floats> bytes;
      hn::StoreU(hn::TruncateTo(bytes, bits), bytes,
                 reinterpret_cast<std::uint8_t*>(&rounded.codes[vector * lanes]));
      total += hn::BitCast(Integers(), bits);
    }
    rounded.scale = scales[index];
    partial[index] = total;
  }
  // The sum of the codes is in the low 16 bits.
  const auto totals = hn::ShiftRight<16>(hn::ShiftLeft<16>(combine_lanes<Combining::sum>(partial, count)));
  std::array<std::int32_t, lanes> offsets;
  hn::StoreU(totals * hn::Set(Integers(), -zero_point(weights)), Integers(), offsets.data());
  for (int index = 0; index < count; ++index) target_of(index).offset = offsets[index];
}

// For a GEMM with weights of this type. Except for the rotated forms, the target may be the input.
inline void make_operand(Operand operand, Dtype weights, const float* input, int columns, void* target) {
#if HWY_TARGET == HWY_AVX3
  if (operand == Operand::bf16) return round_to_bf16(input, columns, target);
#endif
  if (operand == Operand::f32) {
    for (int column = 0; column < columns; column += lanes)
      store(load(input + column), static_cast<float*>(target) + column);
    return;
  }
  if (operand == Operand::int8) {
    for (int first = 0; first < columns; first += lanes * scale_columns) {
      InputBlock* blocks = static_cast<InputBlock*>(target) + first / scale_columns;
      round_blocks(input + first, std::min(lanes, (columns - first) / scale_columns), weights,
                   [blocks](int index) -> InputBlock& { return blocks[index]; });
    }
    return;
  }
  for (int first = 0; first < columns; first += scale_columns) {
    BlockVectors block;
    load_rotated(input + first, block);
    for (int vector = 0; vector < block_vectors; ++vector)
      store(block[vector], static_cast<float*>(target) + first + std::ptrdiff_t{vector} * lanes);
  }
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
