// Prints a device's memory bandwidth and GEMM rate as JSON, measured as in `baton selftest`:
//
//   device_benchmark cpu|cuda
#include <fmt/core.h>

#include "actors/cli/selftest/gemm_timer.hpp"
#include "actors/cli/selftest/steps.hpp"

int main(int argc, char** argv) try {
  using namespace baton::selftest;
  if (argc != 2) throw std::runtime_error("usage: device_benchmark cpu|cuda");
  const Options options{.device = argv[1]};
  const Ceilings ceilings = measure_ceilings(*Step{options}.make_device());
  fmt::print("{{\"bandwidth\": {}, \"matrix_rate\": {}}}\n", ceilings.bytes_per_second,
             ceilings.flops_per_second);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
