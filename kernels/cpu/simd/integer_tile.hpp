// The inner loop of a GEMM with int8 weights. The activations are rounded to 16 bits, which a CPU multiplies
// and adds faster than f32. On AVX2, inputs of 8 bits would be no faster.
//
// A block of columns is summed exactly, in integers. Each output is then one chain of multiply-adds over the
// blocks in order, whatever the tile's shape.

namespace baton::kernels::cpu::HWY_NAMESPACE {

using Integers = hn::RebindToSigned<Floats>;
using Shorts = hn::Repartition<std::int16_t, Floats>;

inline void round_inputs(const float* input, int columns, InputBlock* blocks) {
  // Keeps the scale of a block of zeros above 0.
  constexpr float least_magnitude = 1e-30F;
  for (int first = 0; first < columns; first += scale_columns, ++blocks) {
    Vector magnitudes = splat(least_magnitude);
    for (int column = 0; column < scale_columns; column += lanes) {
      magnitudes = hn::Max(magnitudes, hn::Abs(load(input + first + column)));
    }
    const Vector scale = hn::MaxOfLanes(Floats(), magnitudes) * splat(1.0F / 32767);
    const Vector inverse = splat(1) / scale;
    blocks->scale = hn::GetLane(scale);
    for (int column = 0; column < scale_columns; column += lanes) {
      const auto rounded = hn::NearestInt(load(input + first + column) * inverse);
      hn::StoreU(hn::DemoteTo(Halves(), rounded), Halves(), &blocks->values[column]);
    }
  }
}

// Adds to each sum the products of two neighbouring lanes.
HWY_INLINE hn::Vec<Integers> add_products(hn::Vec<Integers> sums, hn::Vec<Shorts> left,
                                          hn::Vec<Shorts> right) {
#if HWY_TARGET == HWY_AVX3_DL
  // Highway 1.0 checks that the CPU has this instruction, but does not enable its intrinsic.
  asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(left.raw), "v"(right.raw));
  return sums;
#else
  auto upper = hn::Zero(Integers());
  const auto lower = hn::ReorderWidenMulAccumulate(Integers(), left, right, hn::Zero(Integers()), upper);
  return sums + hn::RearrangeToOddPlusEven(lower, upper);
#endif
}

// The integer sums take all the registers, so the f32 sums stay in memory.
template <int Tokens>
class IntegerTile {
 public:
  static constexpr int panels = panels_at_once(Tokens);

  HWY_INLINE IntegerTile(const TileGemm& gemm, int first_panel, TileSums& sums)
      : gemm_(gemm), first_panel_(first_panel), sums_(sums) {
    HWY_UNROLL(24)
    for (int index = 0; index < Tokens * vectors; ++index) store(splat(0), sum_at(index));
  }

  HWY_INLINE void add(const Segment& segment) {
    for (int block = 0; block < segment.columns / scale_columns; ++block) {
      HWY_UNROLL(24)
      for (auto& sum : block_sums_) sum = hn::Zero(Integers());
      HWY_UNROLL(8)
      for (std::ptrdiff_t column = 0; column < scale_columns; column += line_columns)
        add_line(segment, block, column);
      add_block(segment, block);
    }
  }

 private:
  static constexpr int vectors = panels * panel_vectors;
  static constexpr int line_columns = cache_line_bytes / panel_rows;

  HWY_INLINE float* sum_at(int index) const {
    return &sums_[index / vectors][first_panel_ * panel_rows + index % vectors * lanes];
  }

  HWY_INLINE const InputBlock& input(const Segment& segment, int token, int block) const {
    return reinterpret_cast<const InputBlock*>(
        gemm_.inputs[token])[segment.first_input / scale_columns + block];
  }

  HWY_INLINE const std::byte* weights_at(const Segment& segment, int panel, int block,
                                         std::ptrdiff_t column) const {
    return segment.panels[first_panel_ + panel] +
           (std::ptrdiff_t{block} * scale_columns + column) * panel_rows;
  }

  HWY_INLINE void add_line(const Segment& segment, int block, std::ptrdiff_t column) {
    HWY_UNROLL(4)
    for (int panel = 0; panel < panels; ++panel) {
      __builtin_prefetch(weights_at(segment, panel, block, column) + segment.prefetch_ahead, 0,
                         prefetch_locality<Tokens>);
    }
    add_pair(segment, block, column);
    add_pair(segment, block, column + 2);
  }

  HWY_INLINE void add_pair(const Segment& segment, int block, std::ptrdiff_t column) {
    hn::Vec<Shorts> weights[vectors];
    HWY_UNROLL(16)
    for (int vector = 0; vector < vectors; ++vector) {
      const auto* pairs =
          reinterpret_cast<const std::int8_t*>(weights_at(segment, vector / panel_vectors, block, column));
      const int lane = vector % panel_vectors * 2 * lanes;
      weights[vector] = hn::PromoteTo(Shorts(), hn::LoadU(hn::Rebind<std::int8_t, Shorts>(), pairs + lane));
    }
    HWY_UNROLL(24)
    for (int index = 0; index < Tokens * vectors; ++index) {
      std::int32_t pair = 0;
      std::memcpy(&pair, &input(segment, index / vectors, block).values[column], sizeof pair);
      const auto inputs = hn::BitCast(Shorts(), hn::Set(Integers(), pair));
      block_sums_[index] = add_products(block_sums_[index], inputs, weights[index % vectors]);
#if HWY_ARCH_X86
      // Without this g++ does all the multiplications first, runs out of registers, and loses a third of the
      // speed.
      asm("" : "+v"(block_sums_[index].raw));
#endif
    }
  }

  HWY_INLINE void add_block(const Segment& segment, int block) const {
    HWY_UNROLL(16)
    for (int vector = 0; vector < vectors; ++vector) {
      const std::byte* scales = segment.scales[first_panel_ + vector / panel_vectors];
      const Vector scale = load_scales<Dtype::int8>(scales + scale_bytes(Dtype::int8, scale_columns) * block,
                                                    vector % panel_vectors);
      HWY_UNROLL(6)
      for (int token = 0; token < Tokens; ++token) {
        const int index = token * vectors + vector;
        const Vector both_scales = scale * splat(input(segment, token, block).scale);
        store(hn::MulAdd(hn::ConvertTo(Floats(), block_sums_[index]), both_scales, load(sum_at(index))),
              sum_at(index));
      }
    }
  }

  const TileGemm& gemm_;
  int first_panel_;
  TileSums& sums_;
  hn::Vec<Integers> block_sums_[Tokens * vectors];
};

template <int Tokens>
void multiply_integers_as(const TileGemm& shared, TileSums& sums) {
  const TileGemm gemm = shared;  // A local copy, so the compiler knows that no store changes it.
  for (int panel = 0; panel < gemm.panels; panel += IntegerTile<Tokens>::panels) {
    IntegerTile<Tokens> tile(gemm, panel, sums);
    for (const Segment segment : gemm.segments) tile.add(segment);
  }
}

// As multiply(), where the inputs are rows of InputBlock.
HWY_INLINE void multiply_integers(const TileGemm& gemm, TileSums& sums) {
  static constexpr std::array by_tokens{multiply_integers_as<1>, multiply_integers_as<2>,
                                        multiply_integers_as<3>, multiply_integers_as<4>,
                                        multiply_integers_as<5>, multiply_integers_as<6>};
  by_tokens[gemm.tokens - 1](gemm, sums);
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
