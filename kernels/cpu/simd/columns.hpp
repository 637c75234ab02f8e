// Loads the columns of a packed matrix, in each stored type, as vectors of f32.

namespace baton::kernels::cpu::HWY_NAMESPACE {

// One vector of a column, where `pair` points at two neighbouring columns of a panel.
template <Dtype Type, int Column>
HWY_INLINE Vector load_column(const std::byte* pair, int vector) {
  const int lane = vector * lanes;
  if constexpr (Type == Dtype::bf16) {
    const auto words = hn::LoadU(Words(), reinterpret_cast<const std::uint32_t*>(pair) + lane);
    if constexpr (Column == 0) return hn::BitCast(Floats(), hn::ShiftLeft<16>(words));
    return hn::BitCast(Floats(), words & hn::Set(Words(), 0xffff0000));
  } else if constexpr (Type == Dtype::fp8) {
    const auto* pairs = reinterpret_cast<const std::uint16_t*>(pair) + lane;
    const auto words = hn::PromoteTo(Words(), hn::LoadU(hn::Rebind<std::uint16_t, Floats>(), pairs));
    const auto sign = hn::ShiftLeft<24 - 8 * Column>(words) & hn::Set(Words(), 0x80U << 24);
    const auto rest = hn::ShiftLeft<20 - 8 * Column>(words) & hn::Set(Words(), 0x7fU << 20);
    return hn::BitCast(Floats(), sign | rest) * splat(fp8_to_f32);
  } else if constexpr (Type == Dtype::f16) {
    const auto* halves = reinterpret_cast<const hwy::float16_t*>(pair) + Column * panel_rows + lane;
    return hn::PromoteTo(Floats(), hn::LoadU(hn::Rebind<hwy::float16_t, Floats>(), halves));
  } else {
    return load(reinterpret_cast<const float*>(pair) + Column * panel_rows + lane);
  }
}

// An E4M3's bits, put at the top of an f16's fraction, give its value divided by 2^8, even for subnormals.
// `bits` has an E4M3 in the high byte of each lane.
inline constexpr float fp8_as_f16_unit = 256;
using Halves = hn::Rebind<std::int16_t, Floats>;

HWY_INLINE Vector fp8_as_f16(hn::Vec<Halves> bits) {
  const auto halves = hn::ShiftRight<1>(bits) & hn::Set(Halves(), static_cast<std::int16_t>(0xbf80));
  return hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), halves));
}

// Twice the value of each E2M1 code, so that all are integers.
alignas(16) inline constexpr std::array<std::int8_t, 16> doubled_fp4{0, 1,  2,  3,  4,  6,  8,  12,
                                                                     0, -1, -2, -3, -4, -6, -8, -12};

#if HWY_TARGET & (HWY_AVX3 | HWY_AVX3_DL)
inline constexpr float fp4_unit = 0.5F;

// One permutation looks up sixteen values, and heeds only the low four bits of each index.
template <int Column>
HWY_INLINE Vector fp4_column(hn::Vec<Words> words) {
  constexpr auto values = [] {
    std::array<float, doubled_fp4.size()> widened{};
    std::copy(doubled_fp4.begin(), doubled_fp4.end(), widened.begin());
    return widened;
  };
  static constexpr auto table = values();
  const auto indices = hn::ShiftRight<4 * Column>(words);
  return Vector{_mm512_maskz_permutexvar_ps(0xffff, indices.raw, load(table.data()).raw)};
}
#else
inline constexpr float fp4_unit = 0x1p-25F;

// A lookup of bytes leaves the value in each word's top byte, and zeros in the others.
template <int Column>
HWY_INLINE Vector fp4_column(hn::Vec<Words> words) {
  using Bytes = hn::Repartition<std::int8_t, Floats>;
  const auto indices = hn::ShiftRight<4>(hn::ShiftLeft<28 - 4 * Column>(words)) & hn::Set(Words(), 0xf << 24);
  const auto values =
      hn::TableLookupBytes(hn::LoadDup128(Bytes(), doubled_fp4.data()), hn::BitCast(Bytes(), indices));
  return hn::ConvertTo(Floats(), hn::BitCast(hn::RebindToSigned<Floats>(), values));
}
#endif

// One vector of a column of a scaled type, where `line` points at 64 bytes of a panel. Multiply the result by
// `load_scales` to get the weights.
template <Dtype Type, int Column>
HWY_INLINE Vector load_unscaled(const std::byte* line, int vector) {
  const int lane = vector * lanes;
  if constexpr (Type == Dtype::mxfp4) {
    return fp4_column<Column>(hn::LoadU(Words(), reinterpret_cast<const std::uint32_t*>(line) + lane));
  } else {
    const auto* pairs = reinterpret_cast<const std::int16_t*>(line) + Column / 2 * panel_rows + lane;
    const auto bits = hn::LoadU(Halves(), pairs);
    return fp8_as_f16(Column % 2 == 0 ? hn::ShiftLeft<8>(bits) : bits);
  }
}

template <Dtype Type>
HWY_INLINE Vector load_scales(const std::byte* scales, int vector) {
  if constexpr (Type == Dtype::mxfp4) {
    const int lane = vector * lanes;
    const auto codes =
        hn::LoadU(hn::Rebind<std::uint8_t, Floats>(), reinterpret_cast<const std::uint8_t*>(scales) + lane);
    return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::PromoteTo(Words(), codes))) * splat(fp4_unit);
  } else if constexpr (is_integer(Type)) {
    const auto* halves = reinterpret_cast<const hwy::bfloat16_t*>(scales) + std::ptrdiff_t{vector} * lanes;
    return hn::PromoteTo(Floats(), hn::LoadU(hn::Rebind<hwy::bfloat16_t, Floats>(), halves));
  } else {
    return splat(*reinterpret_cast<const float*>(scales) * fp8_as_f16_unit);
  }
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
