// The tile loops for AMX, whose registers each hold a matrix of up to 16 rows of 64 bytes. A run of 32
// columns of a panel is already laid out as AMX's right-hand matrix, in bf16 and in int8.
//
// Registers 0 to 3 hold the sums of the four panels, register 4 the inputs, and 6 and 7 take turns at the
// weights. Each row of the sums depends on its own token alone.

namespace baton::kernels::cpu::HWY_NAMESPACE::amx {

inline constexpr int inputs_register = 4;

// The registers' shapes, as ldtilecfg reads them.
struct alignas(cache_line_bytes) Shapes {
  std::uint8_t palette = 1;
  std::array<std::uint8_t, 15> reserved{};
  std::array<std::uint16_t, 16> row_bytes{};
  std::array<std::uint8_t, 16> rows{};
};

// A step multiplies `scale_columns` columns.
constexpr Shapes shapes_for(Dtype operands) {
  const auto input_bytes = static_cast<std::uint16_t>(bytes_of(operands, scale_columns));
  Shapes shapes;
  for (int index = 0; index < 8; ++index) {
    shapes.row_bytes[index] = index == inputs_register ? input_bytes : cache_line_bytes;
    shapes.rows[index] = index < 6 ? max_tile_tokens : input_bytes / sizeof(std::uint32_t);
  }
  return shapes;
}

// g++ 12's intrinsics do not say that they read and write memory, so it drops the stores before them. Hence
// the assembly.
HWY_INLINE void configure(const Shapes& shapes) {
  // Loading the shapes costs as much as a short tile, so a thread loads them only when they change.
  thread_local const Shapes* loaded = nullptr;
  if (std::exchange(loaded, &shapes) != &shapes) asm volatile("ldtilecfg %0" : : "m"(shapes));
}

template <int Register>
HWY_INLINE void load_matrix(const void* rows, std::ptrdiff_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(rows), "r"(stride), "i"(Register) : "memory");
}

template <int Register>
HWY_INLINE void store_matrix(void* rows, std::ptrdiff_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(rows), "r"(stride), "i"(Register) : "memory");
}

template <int Register>
HWY_INLINE void zero_matrix() {
  asm volatile("tilezero %%tmm%c0" : : "i"(Register));
}

// Adds the products of the inputs and these weights to a panel's sums.
template <Dtype Operands, int Panel>
HWY_INLINE void add_products(const std::byte* weights) {
  constexpr int weights_register = 6 + Panel % 2;
  load_matrix<weights_register>(weights, cache_line_bytes);
  if constexpr (Operands == Dtype::bf16) {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0"
                 :
                 : "i"(Panel), "i"(inputs_register), "i"(weights_register));
  } else {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0"
                 :
                 : "i"(Panel), "i"(inputs_register), "i"(weights_register));
  }
}

template <Dtype Operands>
HWY_INLINE void add_products(const StripPointers& weights, int panels) {
  add_products<Operands, 0>(weights[0]);
  if (panels > 1) add_products<Operands, 1>(weights[1]);
  if (panels > 2) add_products<Operands, 2>(weights[2]);
  if (panels > 3) add_products<Operands, 3>(weights[3]);
}

HWY_INLINE void zero_sums() {
  zero_matrix<0>();
  zero_matrix<1>();
  zero_matrix<2>();
  zero_matrix<3>();
}

HWY_INLINE void load_sums(const StripSums* sums) {
  load_matrix<0>(sums->data(), sizeof *sums);
  load_matrix<1>(sums->data() + panel_rows, sizeof *sums);
  load_matrix<2>(sums->data() + std::ptrdiff_t{2} * panel_rows, sizeof *sums);
  load_matrix<3>(sums->data() + std::ptrdiff_t{3} * panel_rows, sizeof *sums);
}

HWY_INLINE void store_sums(StripSums* sums) {
  store_matrix<0>(sums->data(), sizeof *sums);
  store_matrix<1>(sums->data() + panel_rows, sizeof *sums);
  store_matrix<2>(sums->data() + std::ptrdiff_t{2} * panel_rows, sizeof *sums);
  store_matrix<3>(sums->data() + std::ptrdiff_t{3} * panel_rows, sizeof *sums);
}

// A register's contents in memory, for what cannot be loaded from where it lies.
struct alignas(cache_line_bytes) Staged
    : std::array<std::byte, std::size_t{max_tile_tokens} * cache_line_bytes> {};

class InputLoader {
 public:
  // A register loads 16 evenly spaced rows. Fewer rows, or those of an expert's tokens, are copied first.
  explicit InputLoader(const TileGemm& gemm) : gemm_(gemm), is_even_(gemm.tokens == max_tile_tokens) {
    if (is_even_) stride_ = row(1) - row(0);
    for (int token = 2; is_even_ && token < gemm.tokens; ++token)
      is_even_ = row(token) - row(token - 1) == stride_;
    // The rows past the last token give sums that nobody reads.
    std::fill(staged_.begin() + std::ptrdiff_t{gemm.tokens} * cache_line_bytes, staged_.end(), std::byte{});
  }

  // Loads `bytes` bytes of each row, and zeros up to the register's `row_bytes`.
  HWY_INLINE void load(std::size_t offset, std::size_t bytes, std::size_t row_bytes) {
    if (is_even_ && bytes == row_bytes) return load_matrix<inputs_register>(row(0) + offset, stride_);
    const __mmask64 wanted = ~std::uint64_t{0} >> (cache_line_bytes - bytes);
    for (std::size_t token = 0; std::cmp_less(token, gemm_.tokens); ++token)
      _mm512_store_si512(&staged_[token * cache_line_bytes],
                         _mm512_maskz_loadu_epi8(wanted, row(token) + offset));
    load_matrix<inputs_register>(staged_.data(), cache_line_bytes);
  }

 private:
  const std::byte* row(std::size_t token) const { return static_cast<const std::byte*>(gemm_.inputs[token]); }

  const TileGemm& gemm_;
  bool is_even_;
  std::ptrdiff_t stride_ = 0;
  Staged staged_;
};

// One step's weights in each panel, as AMX takes them.
class StepWeights {
 public:
  HWY_INLINE StripPointers at(const TileGemm& gemm, const Segment& segment, int first_column, int columns) {
    const Dtype dtype = gemm.dtype;
    const std::size_t offset = bytes_of(dtype, first_column) * panel_rows;
    const std::size_t lines = bytes_of(dtype, columns) * panel_rows * gemm.panels / cache_line_bytes;
    const std::size_t rate = segment.prefetch.rate;
    prefetch_bytes(segment.prefetch.start + offset * gemm.panels * rate / cache_line_bytes, lines * rate);

    StripPointers weights{};
    for (int panel = 0; panel < gemm.panels; ++panel) {
      weights[panel] = segment.panels[panel] + offset;
      if (dtype == Dtype::int8 || (dtype == Dtype::bf16 && columns == scale_columns)) continue;
      stage({dtype, segment.groups.from(first_column)}, weights[panel],
            segment.scales[panel] + segment.groups.offset(dtype, first_column), columns, staged_[panel]);
      weights[panel] = staged_[panel].data();
    }
    return weights;
  }

 private:
  static void stage(MatrixType type, const std::byte* weights, const std::byte* scales, int columns,
                    Staged& staged) {
    if (type.dtype == Dtype::int4) {
      for (std::size_t quad = 0; quad < block_quads; ++quad)
        _mm512_store_si512(&staged[quad * cache_line_bytes], load_quad<Dtype::int4>(weights, quad, 0).raw);
      return;
    }
    if (columns < scale_columns) staged.fill({});
    widen_to_bf16(type, weights, scales, columns, staged.data());
  }

  std::array<Staged, strip_panels> staged_;
};

inline void multiply_bf16(const TileGemm& gemm, StripSums* sums) {
  static constexpr Shapes shapes = shapes_for(Dtype::bf16);
  configure(shapes);
  gemm.continues ? load_sums(sums) : zero_sums();
  InputLoader inputs(gemm);
  StepWeights weights;
  for (const Segment& segment : gemm.segments) {
    for (int column = 0; column < segment.columns; column += scale_columns) {
      const int columns = std::min(scale_columns, segment.columns - column);
      inputs.load(bytes_of(Dtype::bf16, segment.first_input + column), bytes_of(Dtype::bf16, columns),
                  cache_line_bytes);
      add_products<Dtype::bf16>(weights.at(gemm, segment, column, columns), gemm.panels);
    }
  }
  store_sums(sums);
}

// `products` holds 32-bit integers.
HWY_INLINE void finish_block(const TileGemm& gemm, const Segment& segment, int column,
                             const TileSums& products, StripSums* sums) {
  Vector scales[strip_panels];
  for (int panel = 0; panel < strip_panels; ++panel)
    scales[panel] = load_bf16_scales(segment.scales[panel] + scale_bytes(Dtype::int8, column), 0);
  for (int token = 0; token < gemm.tokens; ++token) {
    const InputBlock input =
        static_cast<const InputBlock*>(gemm.inputs[token])[(segment.first_input + column) / scale_columns];
    HWY_UNROLL(4)
    for (std::size_t panel = 0; panel < strip_panels; ++panel) {
      const auto unsigned_sums = hn::BitCast(Integers(), load(&products[token][panel * panel_rows]));
      float* sum = &sums[token][panel * panel_rows];
      store(add_scaled_block(unsigned_sums + hn::Set(Integers(), input.offset), scales[panel], input.scale,
                             load(sum)),
            sum);
    }
  }
}

inline void multiply_integers(const TileGemm& gemm, StripSums* sums) {
  // AMX's sums leave their registers after each block, which a few tokens do not pay for. VNNI has the same
  // bits.
  if (gemm.tokens <= tile_tokens) return IntegerLoops<VnniProducts>::multiply(gemm, sums);
  static constexpr Shapes shapes = shapes_for(Dtype::int8);
  configure(shapes);
  if (!gemm.continues) std::fill_n(sums, gemm.tokens, StripSums{});
  InputLoader inputs(gemm);
  StepWeights weights;
  TileSums products;
  for (const Segment& segment : gemm.segments) {
    // AMX multiplies each block while the vector units scale the block before it.
    for (int column = 0; column <= segment.columns; column += scale_columns) {
      if (column < segment.columns) {
        zero_sums();
        inputs.load(operand_bytes(Operand::int8, segment.first_input + column), scale_columns, scale_columns);
        add_products<Dtype::int8>(weights.at(gemm, segment, column, scale_columns), gemm.panels);
      }
      if (column > 0) finish_block(gemm, segment, column - scale_columns, products, sums);
      if (column < segment.columns) store_sums(products.data());
    }
  }
}

inline constexpr TileKernel bf16_tiles{multiply_bf16, max_tile_tokens, Operand::bf16, true};
inline constexpr TileKernel integer_tiles{multiply_integers, max_tile_tokens, Operand::int8};

}  // namespace baton::kernels::cpu::HWY_NAMESPACE::amx
