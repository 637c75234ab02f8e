// Loads the columns of a packed matrix, in each type that has no scales, as vectors of f32.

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

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
