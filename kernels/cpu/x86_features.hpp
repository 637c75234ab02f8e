// The instructions beyond Highway's targets that this x86 CPU has.
#pragma once

namespace baton::kernels::cpu {

struct X86Features {
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool avx512_bf16 = false;  // With VBMI, which widens MXFP4 and fp8.
  // On AMD's CPUs, AVX-512 BF16 has twice the rate of f32. On Intel's it has half.
  bool has_fast_bf16 = false;
  bool amx = false;  // For bf16 and int8.
};

// If the CPU has AMX, this also asks Linux to let the process use it.
X86Features detect_x86_features();

}  // namespace baton::kernels::cpu
