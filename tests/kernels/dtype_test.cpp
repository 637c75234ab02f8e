#include "tests/kernels/arrays.hpp"

namespace baton::kernels::testing {
namespace {

TEST_CASE("16-bit types round to the nearest value, and back exactly") {
  CHECK(rounded(Dtype::bf16, 1 + 0x1p-8F) == 1);
  CHECK(rounded(Dtype::bf16, 1 + 0x3p-8F) == 1 + 0x1p-6F);
  CHECK(rounded(Dtype::f16, 1 + 0x1p-11F) == 1);
  CHECK(rounded(Dtype::f16, -0x3p-25F) == -0x1p-23F);
  CHECK(rounded(Dtype::f16, 65519) == 65504);
  CHECK(std::isinf(rounded(Dtype::f16, 65520)));
  const std::uint16_t one_and_a_half = 0x3e00;
  CHECK(load_element(Dtype::f16, reinterpret_cast<const std::byte*>(&one_and_a_half)) == 1.5F);
  for (const Dtype dtype : {Dtype::bf16, Dtype::f16}) {
    int changed = 0;
    for (std::uint32_t bits = 0; bits <= 0xffff; ++bits) {
      const float value = load_element(dtype, reinterpret_cast<const std::byte*>(&bits));
      const float back = rounded(dtype, value);
      changed += std::isnan(value) ? !std::isnan(back) : back != value;
    }
    CHECK(changed == 0);
  }
}

TEST_CASE("fp8 is E4M3: it rounds to the nearest value, ties to even, and saturates") {
  CHECK(widen_fp8(0x01) == 0x1p-9F);
  CHECK(widen_fp8(0x38) == 1);
  CHECK(widen_fp8(0xfe) == -448);
  for (std::uint8_t bits = 0; bits < 0x7e; ++bits) {
    const float low = widen_fp8(bits);
    const float middle = (low + widen_fp8(bits + 1)) / 2;
    CHECK(narrow_to_fp8(low) == bits);
    CHECK(narrow_to_fp8(-low) == (bits | 0x80));
    CHECK(narrow_to_fp8(std::nextafter(middle, 0.0F)) == bits);
    CHECK(narrow_to_fp8(middle) == bits + bits % 2);
    CHECK(narrow_to_fp8(std::nextafter(middle, 500.0F)) == bits + 1);
  }
  CHECK(rounded(Dtype::fp8, 1e9F) == 448);
  CHECK(rounded(Dtype::fp8, -INFINITY) == -448);
}

}  // namespace
}  // namespace baton::kernels::testing
