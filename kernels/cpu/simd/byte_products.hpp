// The ways to multiply four bytes of activations with four columns of weights, and add the products to a
// 32-bit sum. All are exact, so all give the same bits.
//
// Each has the same members. A block's sum begins as start(), takes add() for each vector of weights that
// prepare() has seen, and is then total().

namespace baton::kernels::cpu::HWY_NAMESPACE {

using IntegerVector = hn::Vec<Integers>;

#if HWY_ARCH_X86
// One instruction, with unsigned weights. Highway 1.0 does not have it.
template <Dtype Type>
struct VnniProducts {
  static constexpr int tile_tokens = HWY_NAMESPACE::tile_tokens;

  static HWY_INLINE IntegerVector start(const InputBlock& block) { return hn::Set(Integers(), block.offset); }
  static HWY_INLINE IntegerVector prepare(IntegerVector stored) { return stored; }
  static HWY_INLINE IntegerVector total(IntegerVector sums, const InputBlock&) { return sums; }

  static HWY_INLINE void add(IntegerVector& sums, IntegerVector weights, IntegerVector inputs) {
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(weights.raw), "x"(inputs.raw));
#else
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(weights.raw), "v"(inputs.raw));
#endif
  }
};
#endif

using Shorts = hn::Repartition<std::int16_t, Floats>;
using SignedBytes = hn::Repartition<std::int8_t, Floats>;

// The sums of two neighbouring products. No weight is negative.
HWY_INLINE hn::Vec<Shorts> unsigned_pair_products(IntegerVector weights, IntegerVector inputs) {
#if HWY_TARGET == HWY_AVX2
  return {_mm256_maddubs_epi16(weights.raw, inputs.raw)};
#elif HWY_TARGET == HWY_AVX3
  return {_mm512_maddubs_epi16(weights.raw, inputs.raw)};
#else
  const int8x16_t left = vreinterpretq_s8_s32(weights.raw);
  const int8x16_t right = vreinterpretq_s8_s32(inputs.raw);
  return hn::Vec<Shorts>(
      vpaddq_s16(vmull_s8(vget_low_s8(left), vget_low_s8(right)), vmull_high_s8(left, right)));
#endif
}

// The same for weights of any sign. x86 multiplies only unsigned bytes by signed ones, so the inputs take the
// weights' signs. No input is -128, so no sum saturates.
HWY_INLINE hn::Vec<Shorts> signed_pair_products(IntegerVector weights, IntegerVector inputs) {
#if HWY_TARGET == HWY_AVX2
  return unsigned_pair_products({_mm256_abs_epi8(weights.raw)}, {_mm256_sign_epi8(inputs.raw, weights.raw)});
#elif HWY_TARGET == HWY_AVX3
  const __mmask64 negative = _mm512_movepi8_mask(weights.raw);
  return unsigned_pair_products(
      {_mm512_abs_epi8(weights.raw)},
      {_mm512_mask_sub_epi8(inputs.raw, negative, _mm512_setzero_si512(), inputs.raw)});
#else
  return unsigned_pair_products(weights, inputs);
#endif
}

HWY_INLINE IntegerVector add_neighbours(hn::Vec<Shorts> values) {
#if HWY_TARGET == HWY_AVX2
  return {_mm256_madd_epi16(values.raw, _mm256_set1_epi16(1))};
#elif HWY_TARGET == HWY_AVX3
  return {_mm512_madd_epi16(values.raw, _mm512_set1_epi16(1))};
#else
  return IntegerVector(vpaddlq_s16(values.raw));
#endif
}

// Without this g++ does all of a block's multiplications first, runs out of registers, and loses a third of
// the speed.
HWY_INLINE void keep_in_register([[maybe_unused]] IntegerVector& sums) {
#if HWY_ARCH_X86
  asm("" : "+v"(sums.raw));
#endif
}

// For CPUs without VNNI, by way of 16-bit sums of two products.
template <Dtype Type>
struct PairwiseProducts;

template <>
struct PairwiseProducts<Dtype::int8> {
  // AVX2 needs registers for the weights' magnitudes, and for a product in the making.
  static constexpr int tile_tokens = 4;

  static HWY_INLINE IntegerVector start(const InputBlock&) { return hn::Zero(Integers()); }
  static HWY_INLINE IntegerVector prepare(IntegerVector stored) {
    return stored ^ hn::BitCast(Integers(), hn::Set(SignedBytes(), -zero_point(Dtype::int8)));
  }
  static HWY_INLINE IntegerVector total(IntegerVector sums, const InputBlock&) { return sums; }

  static HWY_INLINE void add(IntegerVector& sums, IntegerVector weights, IntegerVector inputs) {
    sums += add_neighbours(signed_pair_products(weights, inputs));
    keep_in_register(sums);
  }
};

// Half of a block's products add up to at most 16 * 15 * 127, so they stay in 16 bits until the block ends.
template <>
struct PairwiseProducts<Dtype::int4> {
  static constexpr int tile_tokens = 4;

  static HWY_INLINE IntegerVector start(const InputBlock&) { return hn::Zero(Integers()); }
  static HWY_INLINE IntegerVector prepare(IntegerVector stored) { return stored; }
  static HWY_INLINE IntegerVector total(IntegerVector sums, const InputBlock& block) {
    return add_neighbours(hn::BitCast(Shorts(), sums)) + hn::Set(Integers(), block.offset);
  }

  static HWY_INLINE void add(IntegerVector& sums, IntegerVector weights, IntegerVector inputs) {
    sums = hn::BitCast(Integers(), hn::BitCast(Shorts(), sums) + unsigned_pair_products(weights, inputs));
    keep_in_register(sums);
  }
};

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
