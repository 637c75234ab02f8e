// The tile loop for int8 and int4 weights, with 8-bit activations.
//
// A block of columns is summed exactly, in integers. Each output is then one chain of f32 multiply-adds over
// the blocks in order, so every instruction set gives the same bits.

namespace baton::kernels::cpu::HWY_NAMESPACE {

// A quad is four neighbouring columns, which an integer instruction multiplies at a time.
inline constexpr int quad_columns = 4;
inline constexpr int block_quads = scale_columns / quad_columns;

// One vector of a block's stored codes: a byte for each of a quad's columns, in a word for each row.
template <Dtype Type>
HWY_INLINE IntegerVector load_quad(const std::byte* block, std::ptrdiff_t quad, std::ptrdiff_t vector) {
  const std::ptrdiff_t line = Type == Dtype::int4 ? quad / 2 : quad;
  const auto words = hn::LoadU(
      Integers(), reinterpret_cast<const std::int32_t*>(block) + line * panel_rows + vector * lanes);
  if constexpr (Type == Dtype::int8) return words;
  return (quad % 2 == 0 ? words : hn::ShiftRight<4>(words)) & hn::Set(Integers(), 0x0f0f0f0f);
}

// The step that every integer loop takes at the end of a block.
HWY_INLINE Vector add_scaled_block(IntegerVector products, Vector weight_scales, float input_scale,
                                   Vector sums) {
  return hn::MulAdd(hn::ConvertTo(Floats(), products), weight_scales * splat(input_scale), sums);
}

template <class Products, Dtype Type, int Tokens, int MostPanels>
class IntegerTile {
 public:
  // An output has an integer sum and an f32 sum. AVX-512 keeps both in registers, since storing the f32 sums
  // after each block costs Zen 5 a fifth of its speed. Narrower vectors leave no room for that.
  static constexpr int panels =
      std::min(MostPanels, panels_at_once(HWY_TARGET == HWY_AVX3 ? 2 * Tokens : Tokens));

  HWY_INLINE IntegerTile(const TileGemm& gemm, StripSums* sums, int first_panel)
      : results_(sums), first_panel_(first_panel), sums_(gemm.continues, sums, first_panel) {
    for (int token = 0; token < Tokens; ++token)
      inputs_[token] = static_cast<const InputBlock*>(gemm.inputs[token]);
  }

  HWY_INLINE void add(const Segment& segment) {
    Prefetcher prefetcher(segment, Type, first_panel_);
    std::size_t block = segment.first_input / scale_columns;
    for (int column = 0; column < segment.columns; column += scale_columns, ++block) {
      const std::size_t offset = bytes_of(Type, column) * panel_rows;
      prefetcher.advance<panels * bytes_of(Type, scale_columns) * panel_rows>();
      HWY_UNROLL(24)
      for (int index = 0; index < Tokens * vectors; ++index)
        products_[index] = Products::start(inputs_[index / vectors][block]);
      HWY_UNROLL(8)
      for (int quad = 0; quad < block_quads; ++quad) add_quad(segment, offset, block, quad);
      finish_block(segment, column, block);
    }
  }

  HWY_INLINE void finish() const { sums_.write(results_, first_panel_); }

 private:
  static constexpr int vectors = panels * panel_vectors;

  HWY_INLINE void add_quad(const Segment& segment, std::size_t offset, std::size_t block, std::size_t quad) {
    IntegerVector weights[vectors];
    HWY_UNROLL(16)
    for (int vector = 0; vector < vectors; ++vector) {
      const std::byte* codes = segment.panels[first_panel_ + vector / panel_vectors] + offset;
      weights[vector] = Products::prepare(load_quad<Type>(codes, quad, vector % panel_vectors));
    }
    HWY_UNROLL(24)
    for (int index = 0; index < Tokens * vectors; ++index) {
      std::int32_t codes = 0;
      std::memcpy(&codes, &inputs_[index / vectors][block].codes[quad * quad_columns], sizeof codes);
      Products::add(products_[index], weights[index % vectors], hn::Set(Integers(), codes));
    }
  }

  HWY_INLINE void finish_block(const Segment& segment, int column, std::size_t block) {
    Vector scales[vectors];
    HWY_UNROLL(16)
    for (int vector = 0; vector < vectors; ++vector) {
      const std::byte* stored = segment.scales[first_panel_ + vector / panel_vectors];
      scales[vector] = load_bf16_scales(stored + scale_bytes(Type, column), vector % panel_vectors);
    }
    HWY_UNROLL(6)
    for (int token = 0; token < Tokens; ++token) {
      const InputBlock& input = inputs_[token][block];
      const float input_scale = input.scale;
      HWY_UNROLL(16)
      for (int vector = 0; vector < vectors; ++vector) {
        const int index = token * vectors + vector;
        Vector& sum = sums_.values[index];
        sum = add_scaled_block(Products::total(products_[index], input), scales[vector], input_scale, sum);
      }
    }
  }

  const InputBlock* inputs_[Tokens];
  StripSums* results_;
  int first_panel_;
  Accumulators<Tokens, vectors> sums_;
  IntegerVector products_[Tokens * vectors];
};

template <template <Dtype> class Products>
struct IntegerLoops {
  template <Dtype Type, int Tokens, int MostPanels>
  using Tile = IntegerTile<Products<Type>, Type, Tokens, MostPanels>;
  static constexpr int tokens = Products<Dtype::int8>::tile_tokens;

  static void multiply(const TileGemm& gemm, StripSums* sums) {
    if (gemm.dtype == Dtype::int4) return multiply_by_shape<Tile, Dtype::int4, tokens>(gemm, sums);
    multiply_by_shape<Tile, Dtype::int8, tokens>(gemm, sums);
  }
};

template <template <Dtype> class Products>
inline constexpr TileKernel integer_tiles{IntegerLoops<Products>::multiply, IntegerLoops<Products>::tokens,
                                          Operand::int8};

// Writes some columns of a panel as a panel of f32. They stay rotated.
template <Dtype Type>
void widen_to_f32(const std::byte* panel, const std::byte* scales, int columns, float* target) {
  for (int column = 0; column < columns; ++column) {
    const int block = column / scale_columns * scale_columns;
    for (int vector = 0; vector < panel_vectors; ++vector, target += lanes) {
      const auto quad = load_quad<Type>(panel + bytes_of(Type, block) * panel_rows,
                                        (column - block) / quad_columns, vector);
      const auto stored = hn::ShiftRightSame(quad, 8 * (column % quad_columns)) & hn::Set(Integers(), 0xff);
      const Vector codes = hn::ConvertTo(Floats(), stored - hn::Set(Integers(), zero_point(Type)));
      store(codes * load_bf16_scales(scales + scale_bytes(Type, block), vector), target);
    }
  }
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
