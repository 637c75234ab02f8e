// Highway includes this file again for each instruction set, each time in a namespace of its own.
#include "kernels/cpu/simd.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <utility>

#include "kernels/cpu/weights_ahead.hpp"
#include "kernels/cpu/x86_features.hpp"
#include "kernels/ops/overflow.hpp"
#include "kernels/ops/quantize.hpp"

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_TARGET_INCLUDE "kernels/cpu/simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_TARGET & (HWY_AVX2 | HWY_AVX3 | HWY_NEON)
HWY_BEFORE_NAMESPACE();

// Each of these headers uses the ones before it.
// clang-format off
#include "kernels/cpu/simd/vector.hpp"
#include "kernels/cpu/simd/activation.hpp"
#include "kernels/cpu/simd/columns.hpp"
#include "kernels/cpu/simd/scaled_columns.hpp"
#include "kernels/cpu/simd/strip.hpp"
#include "kernels/cpu/simd/f32_tile.hpp"
#include "kernels/cpu/simd/byte_products.hpp"
#include "kernels/cpu/simd/integer_tile.hpp"
#if HWY_TARGET == HWY_AVX3
#include "kernels/cpu/simd/bf16_pairs.hpp"
#include "kernels/cpu/simd/bf16_tile.hpp"
#include "kernels/cpu/simd/amx_tile.hpp"
#endif
#include "kernels/cpu/simd/operands.hpp"
#include "kernels/cpu/simd/gemm_outputs.hpp"
#include "kernels/cpu/simd/streaming_gemm.hpp"
#include "kernels/cpu/simd/gemm.hpp"
#include "kernels/cpu/simd/gqa.hpp"
#include "kernels/cpu/simd/indexer.hpp"
#include "kernels/cpu/simd/mla_softmax.hpp"
#if HWY_TARGET == HWY_AVX3
#include "kernels/cpu/simd/bf16_mla.hpp"
#endif
#include "kernels/cpu/simd/mla.hpp"
#include "kernels/cpu/simd/rows.hpp"
#include "kernels/cpu/simd/delta_net.hpp"
#include "kernels/cpu/simd/moe.hpp"
// clang-format on

HWY_AFTER_NAMESPACE();

namespace baton::kernels::cpu::HWY_NAMESPACE {

constexpr const char* name = HWY_TARGET == HWY_NEON ? "neon" : HWY_TARGET == HWY_AVX2 ? "avx2" : "avx512";

const SimdKernels kernels{{name, f32_tiles, f32_tiles, rotated_f32_tiles},
                          add_norm,
                          make_operand,
                          gemm,
                          rope_and_store,
                          gqa,
                          attend_to_spans,
                          merge_spans,
                          mla,
                          score_keys,
                          short_conv,
                          delta_rule,
                          activate,
                          add_expert_results,
                          any_overflowed,
                          find_logit,
                          clamp_logits,
                          exponentiate};

// VNNI changes only exact integer sums, so it does not change the arithmetic's name.
void add_instruction_sets(std::vector<InstructionSet>& sets, [[maybe_unused]] const X86Features& cpu) {
  const bool has_target = HWY_TARGET == HWY_NEON || (hwy::SupportedTargets() & HWY_TARGET) != 0;
  const auto add = [&](const char* title, bool has_more, const char* arithmetic, TileKernel narrow,
                       TileKernel integer) {
    sets.push_back({title, has_target && has_more, &kernels, {arithmetic, f32_tiles, narrow, integer}});
  };
#if HWY_TARGET == HWY_AVX3
  const bool has_bf16 = cpu.avx512_bf16 && cpu.avx512_vnni;
  add("AMX", has_bf16 && cpu.amx, "amx", amx::bf16_tiles, amx::integer_tiles);
  add("AVX-512 BF16", has_bf16, "avx512bf16", bf16_tiles, integer_tiles<VnniProducts>);
  add("AVX-512 VNNI", cpu.avx512_vnni, name, f32_tiles, integer_tiles<VnniProducts>);
  if (!cpu.has_fast_bf16) std::swap(sets[sets.size() - 2], sets.back());
  add("AVX-512", true, name, f32_tiles, integer_tiles<PairwiseProducts>);
#elif HWY_TARGET == HWY_AVX2
  add("AVX-VNNI", cpu.avx_vnni, name, f32_tiles, integer_tiles<VnniProducts>);
  add("AVX2", true, name, f32_tiles, integer_tiles<PairwiseProducts>);
#else
  add("NEON", true, name, f32_tiles, integer_tiles<PairwiseProducts>);
#endif
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE
#endif

#if HWY_ONCE
namespace baton::kernels::cpu {

const std::vector<InstructionSet>& instruction_sets() {
  static const std::vector<InstructionSet> all = [] {
    std::vector<InstructionSet> sets;
#if HWY_ARCH_X86_64
    const X86Features cpu = detect_x86_features();
#endif
#if HWY_TARGETS & HWY_AVX3
    N_AVX3::add_instruction_sets(sets, cpu);
#endif
#if HWY_TARGETS & HWY_AVX2
    N_AVX2::add_instruction_sets(sets, cpu);
#endif
#if HWY_ARCH_ARM_A64
    N_NEON::add_instruction_sets(sets, {});
#endif
    return sets;
  }();
  return all;
}

}  // namespace baton::kernels::cpu
#endif
