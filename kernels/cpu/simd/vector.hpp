// The vector type of one instruction set, and the exponential on it.
// Like the other files here it has no include guard: simd.cpp includes it once for each instruction set.

namespace baton::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Integers = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;

inline constexpr int lanes = static_cast<int>(hn::MaxLanes(Floats()));
inline constexpr float infinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vector splat(float value) {
  return hn::Set(Floats(), value);
}

HWY_INLINE Vector load(const float* source) {
  return hn::LoadU(Floats(), source);
}

HWY_INLINE void store(Vector values, float* target) {
  hn::StoreU(values, Floats(), target);
}

HWY_INLINE float sum_of_lanes(Vector values) {
  return hn::GetLane(hn::SumOfLanes(Floats(), values));
}

HWY_INLINE float max_of_lanes(Vector values) {
  return hn::GetLane(hn::MaxOfLanes(Floats(), values));
}

// Below exp(-64) a weight is lost in any f32 sum, and its products would be slow denormals.
inline constexpr float exp_limit = 64;

// For x up to `exp_limit`, to about 2e-7 of the result. Exactly 1 at 0, and exactly 0 below -exp_limit.
HWY_INLINE Vector exp(Vector x) {
  // Adding 1.5 * 2^23 rounds to an integer n, which lands in the low bits, here with the exponent's bias.
  const Vector rounder = splat(0x1.8p23F + 127);
  const Vector rounded = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Vector n = rounded - rounder;
  const Vector two_to_n = hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(Words(), rounded)));

  // x - n ln 2, with ln 2 in two parts so that the first product is exact.
  Vector rest = hn::NegMulAdd(n, splat(0.693359375F), x);
  rest = hn::MulAdd(n, splat(2.12194440e-4F), rest);

  Vector series = hn::MulAdd(rest, splat(1.0F / 720), splat(1.0F / 120));
  series = hn::MulAdd(rest, series, splat(1.0F / 24));
  series = hn::MulAdd(rest, series, splat(1.0F / 6));
  series = hn::MulAdd(rest, series, splat(1.0F / 2));
  series = hn::MulAdd(rest, series, splat(1));
  series = hn::MulAdd(rest, series, splat(1));
  return hn::IfThenZeroElse(x < splat(-exp_limit), series * two_to_n);
}

#if HWY_TARGET == HWY_AVX3
// 2 to the power of x, for x up to 0, to about 1e-4 of the result: enough for a value that is rounded to
// bf16. Exactly 1 at 0, and exactly 0 where exp() is.
HWY_INLINE Vector coarse_exp2(Vector x) {
  const Vector fraction{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEG_INF)};
  Vector series = hn::MulAdd(fraction, splat(0.0770685F), splat(0.2276436F));
  series = hn::MulAdd(fraction, series, splat(0.6951171F));
  series = hn::MulAdd(fraction, series, splat(1));
  return {_mm512_maskz_scalef_ps(hn::Not(x < splat(-exp_limit * std::numbers::log2e_v<float>)).raw,
                                 series.raw, x.raw)};
}
#endif

inline float exponentiate(std::span<const float> logits, float highest, float scale, float* weights) {
  Vector total = splat(0);
  for (std::size_t index = 0; index < logits.size(); index += lanes) {
    const Vector weight = exp((load(&logits[index]) - splat(highest)) * splat(scale));
    store(weight, weights + index);
    total += weight;
  }
  return sum_of_lanes(total);
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
