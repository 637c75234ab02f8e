// Highway includes this file again for each instruction set, each time in a namespace of its own.
#include "kernels/cpu/simd.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_WANT_AVX3_DL  // AVX-512 with VNNI.
#define HWY_TARGET_INCLUDE "kernels/cpu/simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_TARGET & (HWY_AVX2 | HWY_AVX3 | HWY_AVX3_DL | HWY_NEON)
HWY_BEFORE_NAMESPACE();

// Each of these headers uses the ones before it.
#include "kernels/cpu/simd/vector.hpp"

#include "kernels/cpu/simd/columns.hpp"

#include "kernels/cpu/simd/tile.hpp"

#include "kernels/cpu/simd/integer_tile.hpp"

#include "kernels/cpu/simd/gemm.hpp"
#include "kernels/cpu/simd/gqa.hpp"
#include "kernels/cpu/simd/mla.hpp"
#include "kernels/cpu/simd/rows.hpp"

HWY_AFTER_NAMESPACE();

namespace baton::kernels::cpu::HWY_NAMESPACE {
// VNNI changes only exact integer sums, so it gives AVX-512's bits and shares its name.
const SimdKernels kernels{HWY_TARGET == HWY_NEON   ? "neon"
                          : HWY_TARGET == HWY_AVX2 ? "avx2"
                                                   : "avx512",
                          add_norm,
                          round_inputs,
                          gemm,
                          rope_and_store,
                          gqa,
                          attend_to_spans,
                          merge_spans,
                          mla,
                          score_keys,
                          clamp_logits,
                          exponentiate};
}  // namespace baton::kernels::cpu::HWY_NAMESPACE
#endif

#if HWY_ONCE
namespace baton::kernels::cpu {

std::vector<const SimdKernels*> supported_kernels() {
  std::vector<const SimdKernels*> supported;
#if HWY_TARGETS & HWY_AVX3_DL
  if ((hwy::SupportedTargets() & HWY_AVX3_DL) != 0) supported.push_back(&N_AVX3_DL::kernels);
#endif
#if HWY_TARGETS & HWY_AVX3
  if ((hwy::SupportedTargets() & HWY_AVX3) != 0) supported.push_back(&N_AVX3::kernels);
#endif
#if HWY_TARGETS & HWY_AVX2
  if ((hwy::SupportedTargets() & HWY_AVX2) != 0) supported.push_back(&N_AVX2::kernels);
#endif
#if HWY_ARCH_ARM_A64
  supported.push_back(&N_NEON::kernels);  // Every arm64 CPU has it.
#endif
  return supported;
}

}  // namespace baton::kernels::cpu
#endif
