// bf16 on AVX-512: its instructions, and two neighbouring columns of a panel in each stored type as one
// vector of bf16 pairs. Highway 1.0 has no target with these instructions, so they are written in assembly.

namespace baton::kernels::cpu::HWY_NAMESPACE {

using Pairs = __m512i;

// Adds to each sum the products of one pair.
HWY_INLINE void add_pair_products(Vector& sums, Pairs left, Pairs right) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(left), "v"(right));
}

// Rounds 32 values to the nearest bf16, and keeps their order.
HWY_INLINE Pairs to_bf16(Vector first, Vector second) {
  Pairs rounded;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(rounded) : "v"(first.raw), "v"(second.raw));
  return rounded;
}

// `count` is a multiple of 16. The target may be the source.
HWY_INLINE void round_to_bf16(const float* values, int count, void* target) {
  auto* halves = static_cast<std::uint16_t*>(target);
  int index = 0;
  for (; index + 2 * lanes <= count; index += 2 * lanes)
    _mm512_storeu_si512(halves + index, to_bf16(load(values + index), load(values + index + lanes)));
  if (index < count) _mm512_mask_storeu_epi32(halves + index, 0xff, to_bf16(load(values + index), splat(0)));
}

// Reads a run of up to `scale_columns` columns of one panel. Pair i is the run's columns 2i and 2i + 1.
template <Dtype Type>
class PairReader;

template <>
class PairReader<Dtype::bf16> {
 public:
  HWY_INLINE void load_scales(const std::byte*) {}
  HWY_INLINE Pairs read(const std::byte* run, std::ptrdiff_t pair) const {
    return _mm512_loadu_si512(run + pair * cache_line_bytes);
  }
};

// A scaled weight is rounded to bf16, as on a GPU. With a scale that is a power of two, nothing is lost.
template <Dtype Type>
requires(Type == Dtype::fp8 || Type == Dtype::scaled_fp8) class PairReader<Type> {
 public:
  HWY_INLINE void load_scales(const std::byte* scales) {
    scale_ = Type == Dtype::fp8 ? splat(fp8_as_f16_unit) : HWY_NAMESPACE::load_scales<Type>(scales, 0);
  }
  HWY_INLINE Pairs read(const std::byte* run, std::ptrdiff_t pair) const {
    using Shorts = hn::Repartition<std::int16_t, Floats>;
    const auto* codes = reinterpret_cast<const std::int8_t*>(run) + pair * 2 * panel_rows;
    // As in fp8_as_f16(). Widening copies the sign into the bit above the exponent, and the mask clears that.
    const auto widened = hn::PromoteTo(Shorts(), hn::LoadU(hn::Rebind<std::int8_t, Shorts>(), codes));
    const auto halves = hn::ShiftLeft<7>(widened) & hn::Set(Shorts(), static_cast<std::int16_t>(0xbf80));
    const auto scaled = [&](hn::Vec<Halves> half) {
      return hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), half)) * scale_;
    };
    return to_bf16(scaled(hn::LowerHalf(Halves(), halves)), scaled(hn::UpperHalf(Halves(), halves)));
  }

 private:
  Vector scale_;
};

// Each code is looked up as a bf16, and its scale is added to the exponent, which is exact.
template <>
class PairReader<Dtype::mxfp4> {
 public:
  HWY_INLINE void load_scales(const std::byte* scales) {
    const auto codes = hn::PromoteTo(Words(), hn::LoadU(hn::Rebind<std::uint8_t, Floats>(),
                                                        reinterpret_cast<const std::uint8_t*>(scales)));
    // With a larger scale, 4 and 6 would carry into the sign. With this one they are infinite or NaN.
    const auto bounded = hn::Min(codes, hn::Set(Words(), 253));
    const auto exponents = hn::ShiftLeft<7>(bounded | hn::ShiftLeft<16>(bounded));
    exponents_ = _mm512_sub_epi16(exponents.raw, _mm512_set1_epi16(127 << 7));
    magnitude_bits_ = hn::IfThenZeroElse(codes == hn::Zero(Words()), hn::Set(Words(), 0x7fff7fff)).raw;
  }

  HWY_INLINE Pairs read(const std::byte* run, std::ptrdiff_t pair) const {
    // A pair's two codes are the halves of one byte of each word. This moves each to a 16-bit lane.
    const std::uint64_t first_bits = 0x0024'0020'0004'0000 + 0x0008'0008'0008'0008 * (pair % 4);
    Pairs indices;
    asm("vpmultishiftqb %2, %1, %0"
        : "=v"(indices)
        : "v"(_mm512_set1_epi64(static_cast<std::int64_t>(first_bits))),
          "v"(_mm512_loadu_si512(run + pair / 4 * cache_line_bytes)));
    const Pairs values = _mm512_permutexvar_epi16(indices, _mm512_loadu_si512(table.data()));
    return _mm512_maskz_add_epi16(_mm512_test_epi16_mask(values, magnitude_bits_), values, exponents_);
  }

 private:
  // The lookup heeds five bits of an index, so the table holds each value twice.
  static constexpr auto table = [] {
    std::array<std::uint16_t, 2 * doubled_fp4.size()> values{};
    for (std::size_t code = 0; code < values.size(); ++code)
      values[code] = narrow_to_bf16(static_cast<float>(doubled_fp4[code % doubled_fp4.size()]) / 2);
    return values;
  }();

  Pairs exponents_;
  Pairs magnitude_bits_;  // None in a row whose scale is 0.
};

// An odd number of columns ends in half a pair. The other half may be a stale NaN, which 0 does not cancel.
HWY_INLINE Pairs first_of(Pairs pairs) {
  return _mm512_and_si512(pairs, _mm512_set1_epi32(0xffff));
}

template <Dtype Type>
void widen_panel(const std::byte* panel, const std::byte* scales, int columns, std::byte* target) {
  PairReader<Type> reader;
  for (int first = 0; first < columns; first += scale_columns) {
    reader.load_scales(scales + scale_bytes(Type, first));
    const std::byte* run = panel + bytes_of(Type, first) * panel_rows;
    const int count = is_scaled(Type) ? scale_columns : std::min(scale_columns, columns - first);
    HWY_UNROLL(4)
    for (int pair = 0; pair < count / 2; ++pair, target += cache_line_bytes)
      _mm512_storeu_si512(target, reader.read(run, pair));
    if (count % 2 != 0) _mm512_storeu_si512(target, first_of(reader.read(run, count / 2)));
  }
}

// Writes some columns of a panel as a panel of bf16.
inline void widen_to_bf16(Dtype dtype, const std::byte* panel, const std::byte* scales, int columns,
                          std::byte* target) {
  switch (dtype) {
    case Dtype::fp8:
      return widen_panel<Dtype::fp8>(panel, scales, columns, target);
    case Dtype::scaled_fp8:
      return widen_panel<Dtype::scaled_fp8>(panel, scales, columns, target);
    case Dtype::mxfp4:
      return widen_panel<Dtype::mxfp4>(panel, scales, columns, target);
    default:
      return widen_panel<Dtype::bf16>(panel, scales, columns, target);
  }
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
