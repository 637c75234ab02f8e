// Runs one rank's decode and prefill steps of a model at its real size, on the emulator's dry run:
//
//   EMULATED_DRY_RUN=FILE dry_run SHAPE_FOLDER TP bf16|fp8 LONGEST_PROMPT CONFIG_OVERRIDES
//
// A line "# name" in that file precedes each step's launches. kernel_table.py reads it.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <numeric>

#include "kernels/gpu.hpp"
#include "model/config/read_spec.hpp"
#include "model/forward/runner.hpp"
#include "model/spec/descriptor.hpp"

namespace baton::model {
namespace {

struct NoPeers final : kernels::Collective {
  void all_reduce(std::span<float>) override {}
  void all_gather(std::span<std::byte>) override {}
  bool is_queued() const override { return true; }
  void abort() override {}
};

// All zeros, in a file that takes no memory.
Weights empty_weights(const Spec& spec) {
  const Descriptor file(memfd_create("dry-run", MFD_ALLOW_SEALING));
  const bool is_made =
      write(file.get(), &spec, sizeof spec) == sizeof spec &&
      ftruncate(file.get(), static_cast<off_t>(packed_weight_bytes(spec))) == 0 &&
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) == 0;
  if (!is_made) throw std::runtime_error("cannot make the weights' file");
  return Weights(file.get());
}

void run(const Spec& spec, int tp, KvDtype kv, int longest, const char* counts) {
  constexpr int context = 4096;
  constexpr int streams = 256;
  const Weights weights = empty_weights(spec);
  const CacheLayout layout = cache_layout(spec, kv, KvDtype::bf16);
  const auto device = kernels::make_cuda_device(0);
  // They lie at the end of a pool of 64 GB, where an offset of 32 bits would overflow.
  const auto pool_pages = static_cast<int>((std::size_t{64} << 30) / page_bytes(layout, {0, tp}));
  std::vector<std::int32_t> pages(layout.state_pages + longest / layout.page_tokens);
  std::iota(pages.begin(), pages.end(), pool_pages - std::ssize(pages));
  KvCache cache(*device, layout, {0, tp}, pool_pages);
  NoPeers peers;
  Runner runner(*device, tp > 1 ? &peers : nullptr, weights, cache, {0, tp},
                {context, streams, longest, streams, gpu_logit_rows});

  const std::vector<Token> tokens(context, 1);
  const Sampling greedy{.temperature = 0};
  const auto step = [&](const char* name, int rows, int first, int count) {
    const Row row{std::span(tokens).first(count),
                  first,
                  std::span(pages).subspan(layout.state_pages),
                  &greedy,
                  0,
                  std::span(pages).first(layout.state_pages)};
    // The first run of a shape also compares cuBLASLt's GEMM with baton's.
    for (const char* title : {"first run", name}) {
      std::ofstream(counts, std::ios::app) << "# " << title << '\n';
      runner.run(std::vector(rows, row));
    }
  };
  step("decode, 1 stream", 1, context - 1, 1);
  step("decode, 256 streams", streams, context / 4 - 1, 1);
  step("prefill", 1, 0, context);
  step("prefill, the end of the longest prompt", 1, longest - context, context);
}

}  // namespace
}  // namespace baton::model

int main(int argc, char** argv) try {
  const char* counts = std::getenv("EMULATED_DRY_RUN");
  if (argc != 6 || counts == nullptr)
    throw std::runtime_error(
        "usage: EMULATED_DRY_RUN=FILE dry_run SHAPE_FOLDER TP bf16|fp8 LONGEST_PROMPT CONFIG_OVERRIDES");
  using baton::model::KvDtype;
  baton::model::run(baton::model::read_spec(argv[1], argv[5]), std::stoi(argv[2]),
                    argv[3] == std::string("fp8") ? KvDtype::fp8 : KvDtype::bf16, std::stoi(argv[4]), counts);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
