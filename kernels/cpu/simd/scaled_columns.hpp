// Loads the columns of a quantized matrix as vectors of f32. Each weight is exactly that of Matrix::at().

namespace baton::kernels::cpu::HWY_NAMESPACE {

// Twice the value of each E2M1 code, so that all are integers.
alignas(16) inline constexpr std::array<std::int8_t, 16> doubled_fp4{0, 1,  2,  3,  4,  6,  8,  12,
                                                                     0, -1, -2, -3, -4, -6, -8, -12};
alignas(16) inline constexpr std::array<std::int8_t, 16> offset_int4{-8, -7, -6, -5, -4, -3, -2, -1,
                                                                     0,  1,  2,  3,  4,  5,  6,  7};

// look_up_column() gives the table's entry for one of the eight columns of each word, divided by
// `looked_up_unit`.
#if HWY_TARGET & (HWY_AVX3 | HWY_AVX3_DL)
inline constexpr float looked_up_unit = 1;

// One permutation looks up sixteen values, and heeds only the low four bits of each index.
template <const std::array<std::int8_t, 16>& Table, int Column>
HWY_INLINE Vector look_up_column(hn::Vec<Words> words) {
  constexpr auto values = [] {
    std::array<float, Table.size()> widened{};
    std::copy(Table.begin(), Table.end(), widened.begin());
    return widened;
  };
  static constexpr auto table = values();
  const auto indices = Column == 0 ? words : hn::ShiftRight<4 * Column>(words);
  return Vector{_mm512_maskz_permutexvar_ps(0xffff, indices.raw, load(table.data()).raw)};
}
#else
inline constexpr float looked_up_unit = 0x1p-24F;

// One lookup of bytes serves all the even columns, and another all the odd ones. A shuffle then leaves the
// column's byte at the top of each word, and zeros below it.
template <const std::array<std::int8_t, 16>& Table, int Column>
HWY_INLINE Vector look_up_column(hn::Vec<Words> words) {
  using Bytes = hn::Repartition<std::int8_t, Floats>;
  constexpr std::uint32_t first = Column / 2 << 24 | 0x808080;
  constexpr std::uint32_t step = 4 << 24;
  alignas(16) static constexpr std::array to_top{first, first + step, first + 2 * step, first + 3 * step};
  const auto codes = (Column % 2 == 0 ? words : hn::ShiftRight<4>(words)) & hn::Set(Words(), 0x0f0f0f0f);
  const auto values =
      hn::TableLookupBytes(hn::LoadDup128(Bytes(), Table.data()), hn::BitCast(Bytes(), codes));
  const auto tops =
      hn::TableLookupBytesOr0(values, hn::BitCast(Bytes(), hn::LoadDup128(Words(), to_top.data())));
  return hn::ConvertTo(Floats(), hn::BitCast(Integers(), tops));
}
#endif

// One vector of a panel's rows, from a byte for each row.
template <class Byte>
HWY_INLINE auto load_row_bytes(const std::byte* bytes, int vector) {
  return hn::LoadU(hn::Rebind<Byte, Floats>(),
                   reinterpret_cast<const Byte*>(bytes) + std::ptrdiff_t{vector} * lanes);
}

HWY_INLINE Vector load_bf16_scales(const std::byte* scales, int vector) {
  const auto* halves = reinterpret_cast<const hwy::bfloat16_t*>(scales) + std::ptrdiff_t{vector} * lanes;
  return hn::PromoteTo(Floats(), hn::LoadU(hn::Rebind<hwy::bfloat16_t, Floats>(), halves));
}

HWY_INLINE float load_f32_scale(const std::byte* scale) {
  return *reinterpret_cast<const float*>(scale);
}

// As with_global_scale(), times `unit`. That is a power of two, so it changes no rounding.
HWY_INLINE Vector load_nvfp4_scales(const std::byte* record, int column, int vector, float unit) {
  const std::byte* codes = record + ((column & nvfp4_columns) == 0 ? 0 : panel_rows);
  const Vector scales =
      fp8_as_f16(hn::ShiftLeft<8>(hn::PromoteTo(Halves(), load_row_bytes<std::int8_t>(codes, vector))));
  const float global = load_f32_scale(record + nvfp4_global_offset);
  unit *= fp8_as_f16_unit;
  return global < 0 ? scales / splat(global * (-1 / unit)) : scales * splat(global * unit);
}

// A reader takes new scales after this many columns.
constexpr int scale_run(Dtype dtype) {
  return dtype == Dtype::nvfp4 ? nvfp4_columns : scale_columns;
}

// The columns in 64 bytes of a panel.
constexpr int line_columns(Dtype dtype) {
  return has_four_bits(dtype) ? 8 : 4;
}

// Reads one vector of a panel's rows. Not for int8 and int4.
template <Dtype Type>
class ColumnReader {
 public:
  // g++ would compile an implicit constructor for the default instruction set, which lacks these vectors.
  HWY_INLINE ColumnReader() : scales_(splat(0)), zero_points_(splat(0)) {}

  // For the run that starts at `column`. `scales` and `groups` are those of column 0.
  HWY_INLINE void load_scales(const std::byte* scales, ScaleGroups groups, int column, int vector) {
    const std::byte* record =
        scales + (is_rowwise(Type) ? groups.offset(Type, column) : scale_bytes(Type, column));
    if constexpr (Type == Dtype::scaled_fp8) {
      scales_ = splat(load_f32_scale(record) * unit);
    } else if constexpr (Type == Dtype::mxfp4) {
      const auto codes = hn::PromoteTo(Words(), load_row_bytes<std::uint8_t>(record, vector));
      scales_ = hn::BitCast(Floats(), hn::ShiftLeft<23>(codes)) * splat(unit);
    } else if constexpr (Type == Dtype::nvfp4) {
      scales_ = load_nvfp4_scales(record, column, vector, unit);
    } else {
      load_rowwise_scales(record, groups, vector);
    }
  }

  // `line` points at 64 bytes of the panel.
  template <int Column>
  HWY_INLINE Vector read(const std::byte* line, int vector) const {
    const Vector values = unscaled<Column>(line, vector * lanes);
    return (is_rowwise_integer(Type) ? values - zero_points_ : values) * scales_;
  }

 private:
  // unscaled() gives a value divided by this.
  static constexpr float unit = is_e2m1(Type)                 ? looked_up_unit / 2
                                : Type == Dtype::rowwise_int4 ? looked_up_unit
                                : Type == Dtype::rowwise_int8 ? 1
                                                              : fp8_as_f16_unit;

  template <int Column>
  static HWY_INLINE Vector unscaled(const std::byte* line, int lane) {
    if constexpr (has_four_bits(Type)) {
      const auto words = hn::LoadU(Words(), reinterpret_cast<const std::uint32_t*>(line) + lane);
      if constexpr (is_e2m1(Type)) return look_up_column<doubled_fp4, Column>(words);
      return look_up_column<offset_int4, Column>(words);
    } else {
      const auto pairs =
          hn::LoadU(Halves(), reinterpret_cast<const std::int16_t*>(line) + Column / 2 * panel_rows + lane);
      if constexpr (Type != Dtype::rowwise_int8)
        return fp8_as_f16(Column % 2 == 0 ? hn::ShiftLeft<8>(pairs) : pairs);
      const auto words = hn::PromoteTo(Integers(), pairs);
      return hn::ConvertTo(Floats(), Column % 2 == 0 ? hn::ShiftRight<24>(hn::ShiftLeft<24>(words))
                                                     : hn::ShiftRight<8>(words));
    }
  }

  HWY_INLINE void load_rowwise_scales(const std::byte* record, ScaleGroups groups, int vector) {
    scales_ =
        splat(unit) * (groups.has_f32_scales
                           ? load(reinterpret_cast<const float*>(record) + std::ptrdiff_t{vector} * lanes)
                           : load_bf16_scales(record, vector));
    zero_points_ = splat(0);
    if (!is_rowwise_integer(Type) || !groups.has_zero_points) return;
    const auto codes = load_row_bytes<std::int8_t>(record + groups.zero_points_offset(), vector);
    zero_points_ = hn::ConvertTo(Floats(), hn::PromoteTo(Integers(), codes)) * splat(1 / unit);
  }

  Vector scales_;
  Vector zero_points_;
};

template <Dtype Type, int Column = 0>
HWY_INLINE void widen_line(const ColumnReader<Type>& reader, const std::byte* line, int vector,
                           float* target) {
  store(reader.template read<Column>(line, vector), target + std::ptrdiff_t{Column} * panel_rows);
  if constexpr (Column + 1 < line_columns(Type)) widen_line<Type, Column + 1>(reader, line, vector, target);
}

// Writes some columns of a panel as a panel of f32.
template <Dtype Type>
void widen_scaled_panel(const std::byte* panel, const std::byte* scales, ScaleGroups groups, int columns,
                        float* target) {
  ColumnReader<Type> reader;
  for (int first = 0; first < columns; first += scale_run(Type)) {
    for (int vector = 0; vector < panel_rows / lanes; ++vector) {
      reader.load_scales(scales, groups, first, vector);
      for (int column = first; column < first + scale_run(Type); column += line_columns(Type)) {
        widen_line(reader, panel + bytes_of(Type, column) * panel_rows, vector,
                   target + std::ptrdiff_t{column} * panel_rows + std::ptrdiff_t{vector} * lanes);
      }
    }
  }
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
