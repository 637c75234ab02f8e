// Times a prompt and one stream's decode steps on the CPU, with random weights in the shape of a config.json.
// Prints those times as JSON, beside the least FLOPs and bytes that they need:
//
//   step_benchmark SHAPE_FOLDER CONFIG_OVERRIDES THREADS PROMPT_TOKENS
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "actors/cli/selftest/least_work.hpp"
#include "actors/cli/selftest/step_timer.hpp"
#include "model/config/read_spec.hpp"
#include "model/forward/chunk_tokens.hpp"

int main(int argc, char** argv) try {
  using namespace baton;
  if (argc != 5)
    throw std::runtime_error("usage: step_benchmark SHAPE_FOLDER CONFIG_OVERRIDES THREADS PROMPT_TOKENS");
  const model::Spec spec = model::read_spec(argv[1], argv[2]);
  const int tokens = std::stoi(argv[4]);
  const auto device = kernels::make_cpu_device(std::stoi(argv[3]), kernels::Precision::fastest);
  const model::CacheLayout layout = cache_layout(spec, kernels::Dtype::bf16, kernels::Dtype::bf16);
  selftest::StepTimer timer(*device, spec, layout,
                            {model::cpu_chunk_tokens(spec), 2 * tokens, 1, 2 * tokens});
  const nlohmann::json times{
      {"prefill_seconds", selftest::median_seconds(3, [&] { timer.long_prompt(tokens); })},
      {"prefill_flops", selftest::prefill_flops(spec, tokens)},
      {"decode_seconds", timer.decode(1, tokens)},
      {"decode_bytes", selftest::decode_work(spec, layout, 1, tokens).bytes}};
  fmt::print("{}\n", times.dump());
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
