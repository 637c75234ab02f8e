#include "kernels/cpu/x86_features.hpp"

#ifdef __x86_64__
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace baton::kernels::cpu {
namespace {

struct CpuidLeaf {
  CpuidLeaf(unsigned leaf, unsigned subleaf) { __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx); }

  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

bool has_bit(unsigned word, int bit) {
  return (word >> bit & 1) != 0;
}

// AMX's registers add 8 KiB to each thread's state, so Linux gives them only to a process that asks.
bool may_use_amx() {
  constexpr int tile_data_state = 18;
  return syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, tile_data_state) == 0;
}

}  // namespace

X86Features detect_x86_features() {
  const CpuidLeaf first(7, 0);
  const CpuidLeaf second(7, 1);
  // Some hypervisors show AMX's bits but none of its palettes, and then every AMX instruction faults.
  const bool has_palette = CpuidLeaf(0x1d, 0).eax >= 1;
  const bool has_amx =
      has_bit(first.edx, 22) && has_bit(first.edx, 24) && has_bit(first.edx, 25) && has_palette;
  return {.avx_vnni = has_bit(second.eax, 4),
          .avx512_vnni = has_bit(first.ecx, 11),
          .avx512_bf16 = has_bit(second.eax, 5) && has_bit(first.ecx, 1),
          .has_fast_bf16 = CpuidLeaf(0, 0).ebx == signature_AMD_ebx,
          .amx = has_amx && may_use_amx()};
}

}  // namespace baton::kernels::cpu
#endif
