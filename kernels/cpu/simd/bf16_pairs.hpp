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

// Reads a run of up to scale_run() columns of one panel. Pair i is the run's columns 2i and 2i + 1. A scaled
// weight is rounded to bf16, as on a GPU. With a scale that is a power of two, nothing is lost.
template <Dtype Type>
class PairReader {
 public:
  HWY_INLINE PairReader() {}  // NOLINT(modernize-use-equals-default): see ColumnReader's constructor.

  // As ColumnReader::load_scales().
  HWY_INLINE void load_scales(const std::byte* scales, ScaleGroups groups, int column) {
    columns_.load_scales(scales, groups, column, 0);
  }

  // `pair` is a constant wherever speed matters, so the choices here cost nothing.
  HWY_INLINE Pairs read(const std::byte* run, std::ptrdiff_t pair) const {
    constexpr int line_pairs = line_columns(Type) / 2;
    const std::byte* line = run + pair / line_pairs * cache_line_bytes;
    if constexpr (line_pairs == 4) {
      if (pair % 4 >= 2) return pair % 2 == 0 ? read_from<4>(line) : read_from<6>(line);
    }
    return pair % 2 == 0 ? read_from<0>(line) : read_from<2>(line);
  }

 private:
  template <int Column>
  HWY_INLINE Pairs read_from(const std::byte* line) const {
    const Pairs apart =
        to_bf16(columns_.template read<Column>(line, 0), columns_.template read<Column + 1>(line, 0));
    return _mm512_permutexvar_epi16(_mm512_loadu_si512(interleaving.data()), apart);
  }

  static constexpr auto interleaving = [] {
    std::array<std::uint16_t, std::size_t{2} * panel_rows> indices{};
    for (std::size_t index = 0; index < indices.size(); ++index)
      indices[index] = index % 2 * panel_rows + index / 2;
    return indices;
  }();

  ColumnReader<Type> columns_;
};

template <>
class PairReader<Dtype::bf16> {
 public:
  HWY_INLINE void load_scales(const std::byte*, ScaleGroups, int) {}
  HWY_INLINE Pairs read(const std::byte* run, std::ptrdiff_t pair) const {
    return _mm512_loadu_si512(run + pair * cache_line_bytes);
  }
};

// For keys and values. The pairs can stay in the order in which they are stored.
template <>
class PairReader<Dtype::fp8> {
 public:
  HWY_INLINE void load_scales(const std::byte*, ScaleGroups, int) {}
  HWY_INLINE Pairs read(const std::byte* run, std::ptrdiff_t pair) const {
    using Shorts = hn::Repartition<std::int16_t, Floats>;
    const auto* codes = reinterpret_cast<const std::int8_t*>(run) + pair * 2 * panel_rows;
    // As in fp8_as_f16(). Widening copies the sign into the bit above the exponent, and the mask clears that.
    const auto widened = hn::PromoteTo(Shorts(), hn::LoadU(hn::Rebind<std::int8_t, Shorts>(), codes));
    const auto halves = hn::ShiftLeft<7>(widened) & hn::Set(Shorts(), static_cast<std::int16_t>(0xbf80));
    const auto scaled = [&](hn::Vec<Halves> half) {
      return hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), half)) *
             splat(fp8_as_f16_unit);
    };
    return to_bf16(scaled(hn::LowerHalf(Halves(), halves)), scaled(hn::UpperHalf(Halves(), halves)));
  }
};

// 128 bytes, which one instruction can look up.
struct ByteTable {
  __m512i first;
  __m512i second;

  // The top bit of an index is ignored.
  HWY_INLINE __m512i at(__m512i indices) const {
    asm("vpermi2b %2, %1, %0" : "+v"(indices) : "v"(first), "v"(second));
    return indices;
  }
};

// All the rows have one scale, so a run has only 128 different magnitudes. They are rounded once, and the two
// bytes of each weight's bf16 are then looked up, for two pairs at a time.
template <>
class PairReader<Dtype::scaled_fp8> {
 public:
  HWY_INLINE void load_scales(const std::byte* scales, ScaleGroups, int column) {
    const Vector scale = splat(load_f32_scale(scales + scale_bytes(Dtype::scaled_fp8, column)));
    const auto products = [&](int code) {
      return to_bf16(load(&magnitudes[code]) * scale, load(&magnitudes[code + lanes]) * scale);
    };
    const ByteTable first_half{products(0), products(32)};
    const ByteTable second_half{products(64), products(96)};
    const auto indices = hn::Iota(hn::Repartition<std::uint8_t, Floats>(), 0).raw;
    const __m512i even = _mm512_add_epi8(indices, indices);
    const __m512i odd = _mm512_add_epi8(even, _mm512_set1_epi8(1));
    low_bytes_ = {first_half.at(even), second_half.at(even)};
    high_bytes_ = {first_half.at(odd), second_half.at(odd)};
  }

  HWY_INLINE Pairs read(const std::byte* run, std::ptrdiff_t pair) const {
    constexpr int first_xor_second_and_third = 0x78;
    // Unpacking takes half of each 128-bit block, so each block gets eight codes of both pairs.
    const __m512i codes = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7),
                                                   _mm512_loadu_si512(run + pair / 2 * cache_line_bytes));
    const __m512i low = low_bytes_.at(codes);
    const __m512i high = _mm512_ternarylogic_epi32(high_bytes_.at(codes), codes, _mm512_set1_epi8(-128),
                                                   first_xor_second_and_third);
    return pair % 2 == 0 ? _mm512_unpacklo_epi8(low, high) : _mm512_unpackhi_epi8(low, high);
  }

 private:
  alignas(cache_line_bytes) static constexpr auto magnitudes = [] {
    std::array<float, 128> values{};
    for (std::size_t code = 0; code < values.size(); ++code) values[code] = widen_fp8(code);
    return values;
  }();

  ByteTable low_bytes_;
  ByteTable high_bytes_;
};

// The two codes of a pair are the halves of one byte of each word. This moves each to the low end of a 16-bit
// lane, with other bits above it.
HWY_INLINE Pairs four_bit_pairs(const std::byte* run, std::ptrdiff_t pair) {
  const std::uint64_t first_bits = 0x0024'0020'0004'0000 + 0x0008'0008'0008'0008 * (pair % 4);
  Pairs codes;
  asm("vpmultishiftqb %2, %1, %0"
      : "=v"(codes)
      : "v"(_mm512_set1_epi64(static_cast<std::int64_t>(first_bits))),
        "v"(_mm512_loadu_si512(run + pair / 4 * cache_line_bytes)));
  return codes;
}

// Each code is looked up as a bf16, and its scale is added to the exponent, which is exact.
template <>
class PairReader<Dtype::mxfp4> {
 public:
  HWY_INLINE void load_scales(const std::byte* scales, ScaleGroups, int column) {
    const auto codes =
        hn::PromoteTo(Words(), load_row_bytes<std::uint8_t>(scales + scale_bytes(Dtype::mxfp4, column), 0));
    // With a larger scale, 4 and 6 would carry into the sign. With this one they are infinite or NaN.
    const auto bounded = hn::Min(codes, hn::Set(Words(), 253));
    const auto exponents = hn::ShiftLeft<7>(bounded | hn::ShiftLeft<16>(bounded));
    exponents_ = _mm512_sub_epi16(exponents.raw, _mm512_set1_epi16(127 << 7));
    magnitude_bits_ = hn::IfThenZeroElse(codes == hn::Zero(Words()), hn::Set(Words(), 0x7fff7fff)).raw;
  }

  HWY_INLINE Pairs read(const std::byte* run, std::ptrdiff_t pair) const {
    const Pairs values =
        _mm512_permutexvar_epi16(four_bit_pairs(run, pair), _mm512_loadu_si512(table.data()));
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

// An E2M1 is 0, 1 or 1.5, times a signed power of two. So only two products are rounded for each row: its
// scale, and 1.5 times its scale. A code picks one of them or zero, and adds its own sign and exponent.
template <>
class PairReader<Dtype::nvfp4> {
 public:
  HWY_INLINE void load_scales(const std::byte* scales, ScaleGroups, int column) {
    const Vector of_rows = load_nvfp4_scales(scales + scale_bytes(Dtype::nvfp4, column), column, 0, 1);
    const Pairs products = to_bf16(of_rows, of_rows * splat(1.5F));
    products_ = _mm512_mask_sub_epi16(products, 0xffff0000, products, _mm512_set1_epi16(picks_second));
    const Pairs of_pairs = _mm512_permutexvar_epi16(rows(), products);
    has_scale_ = _mm512_test_epi16_mask(of_pairs, _mm512_set1_epi16(0x7fff));
  }

  HWY_INLINE Pairs read(const std::byte* run, std::ptrdiff_t pair) const {
    constexpr int first_and_second_or_third = 0xea;
    const Pairs addends =
        _mm512_permutexvar_epi16(four_bit_pairs(run, pair), _mm512_loadu_si512(table.data()));
    const Pairs picks = _mm512_ternarylogic_epi32(addends, _mm512_set1_epi16(picks_second | picks_zero),
                                                  rows(), first_and_second_or_third);
    return _mm512_maskz_add_epi16(
        has_scale_, _mm512_permutex2var_epi16(products_, picks, _mm512_set1_epi16(-picks_zero)), addends);
  }

 private:
  // A code's addend also holds its pick, in these bits. What it picks is smaller by as much.
  static constexpr std::int16_t picks_second = panel_rows;
  static constexpr std::int16_t picks_zero = 2 * panel_rows;

  static constexpr auto table = [] {
    constexpr std::uint16_t half_bit = 0x40;
    std::array<std::uint16_t, 2 * doubled_fp4.size()> addends{};
    for (std::uint32_t code = 0; code < addends.size(); ++code) {
      const std::uint16_t bits =
          narrow_to_bf16(static_cast<float>(doubled_fp4[code % doubled_fp4.size()]) / 2);
      const int pick = (bits & half_bit) != 0 ? picks_second : 0;
      addends[code] = bits == 0 ? picks_zero : (bits & ~half_bit) - narrow_to_bf16(1) + pick;
    }
    return addends;
  }();

  // The row of each half of a pair.
  static HWY_INLINE Pairs rows() { return (hn::Iota(Words(), 0) * hn::Set(Words(), 0x10001)).raw; }

  Pairs products_;
  __mmask32 has_scale_;
};

// An odd number of columns ends in half a pair. The other half may be a stale NaN, which 0 does not cancel.
HWY_INLINE Pairs first_of(Pairs pairs) {
  return _mm512_and_si512(pairs, _mm512_set1_epi32(0xffff));
}

template <Dtype Type>
void widen_panel(const std::byte* panel, const std::byte* scales, ScaleGroups groups, int columns,
                 std::byte* target) {
  PairReader<Type> reader;
  for (int first = 0; first < columns; first += scale_run(Type)) {
    reader.load_scales(scales, groups, first);
    const std::byte* run = panel + bytes_of(Type, first) * panel_rows;
    const int count = is_scaled(Type) ? scale_run(Type) : std::min(scale_columns, columns - first);
    if constexpr (is_scaled(Type)) {
      HWY_UNROLL(16)
      for (int pair = 0; pair < count / 2; ++pair, target += cache_line_bytes)
        _mm512_storeu_si512(target, reader.read(run, pair));
    } else {
      HWY_UNROLL(4)
      for (int pair = 0; pair < count / 2; ++pair, target += cache_line_bytes)
        _mm512_storeu_si512(target, reader.read(run, pair));
      if (count % 2 != 0) _mm512_storeu_si512(target, first_of(reader.read(run, count / 2)));
    }
  }
}

// Writes some columns of a panel as a panel of bf16.
inline void widen_to_bf16(MatrixType type, const std::byte* panel, const std::byte* scales, int columns,
                          std::byte* target) {
  const auto widen = [&]<Dtype Type> { widen_panel<Type>(panel, scales, type.groups, columns, target); };
  if (is_scaled(type.dtype)) return with_scaled_type(type.dtype, widen);
  type.dtype == Dtype::fp8 ? widen.operator()<Dtype::fp8>() : widen.operator()<Dtype::bf16>();
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
