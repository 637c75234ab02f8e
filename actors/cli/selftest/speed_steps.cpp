// Times models with random weights, against ceilings that the same process measures.
#include <fmt/core.h>

#include <cstdlib>

#include "actors/cli/selftest/child.hpp"
#include "actors/cli/selftest/gemm_timer.hpp"
#include "actors/cli/selftest/least_work.hpp"
#include "actors/cli/selftest/step_timer.hpp"
#include "actors/cli/selftest/steps.hpp"
#include "model/config/read_spec.hpp"

namespace baton::selftest {
namespace {

using kernels::Dtype;

struct Workload {
  int one_context;
  int streams;
  int streams_context;
  int prompt;
};

Workload workload_for(const Step& step) {
  return step.on_gpu() ? Workload{4096, 256, 1024, 4096} : Workload{256, 4, 128, 128};
}

std::filesystem::path shape_or(const std::filesystem::path& given, const std::string& name) {
  return given.empty() ? find_data(("shapes/" + name).c_str(), ("config/shapes/" + name).c_str()) : given;
}

std::filesystem::path dense_shape(const Step& step) {
  return shape_or(step.options.shape, step.on_gpu() ? "llama-3.1-8b" : "smollm2-135m");
}

std::filesystem::path sparse_shape(const Step& step) {
  return shape_or(step.options.sparse_shape, step.on_gpu() ? "deepseek-v4-cut" : "deepseek-v4-narrow");
}

void time_model(const Step& step, kernels::Device& device, const std::filesystem::path& shape, Dtype kv) {
  const model::Spec spec = model::read_spec(shape);
  const model::CacheLayout layout = cache_layout(spec, kv, kv);
  const Ceilings ceilings = measure_ceilings(device);
  step.report("Shape",
              fmt::format("{}, with {} KV", shape.filename().string(), kv == Dtype::fp8 ? "fp8" : "bf16"));
  step.report("Memory bandwidth", fmt::format("{:.0f} GB/s", ceilings.bytes_per_second / 1e9));
  step.report("Matrix rate", fmt::format("{:.4g} TFLOP/s", ceilings.flops_per_second / 1e12));

  const Workload load = workload_for(step);
  // Graphs are sized for the longest context, as in a real group.
  const int longest = std::max(2 * load.one_context, std::min(spec.max_context, step.on_gpu() ? 131072 : 0));
  StepTimer timer(device, spec, layout, {load.prompt, longest, load.streams, load.streams_context + 32});
  if (const std::string variance = timer.warm_up(); !variance.empty())
    throw std::runtime_error(variance + " changed a token's logits");
  step.report("Same bits in every size of step", "yes");

  const auto report_decode = [&](int streams, int context) {
    const Work work = decode_work(spec, layout, streams, context);
    const double roofline =
        std::max(work.bytes / ceilings.bytes_per_second, work.flops / ceilings.flops_per_second);
    const double seconds = timer.decode(streams, context);
    step.report(
        fmt::format("Decode, {} at {} tokens", streams == 1 ? "1 stream" : fmt::format("{} streams", streams),
                    context),
        fmt::format("{:.3f} ms a step, {:.1f}% of its roofline", 1e3 * seconds, 100 * roofline / seconds));
  };
  report_decode(1, load.one_context);
  report_decode(load.streams, load.streams_context);
  const double seconds = timer.prefill(load.prompt);
  step.report(fmt::format("Prefill, {} tokens", load.prompt),
              fmt::format("{:.2f} ms, {:.1f}% of the matrix rate", 1e3 * seconds,
                          100 * prefill_flops(spec, load.prompt) / ceilings.flops_per_second / seconds));
}

}  // namespace

void time_dense_model(const Step& step) {
  const std::unique_ptr<kernels::Device> device = step.make_device();
  time_model(step, *device, dense_shape(step), Dtype::bf16);
  if (!step.on_gpu()) return;
  const std::vector token_counts{1, 16, 64, 256, 4096};
  const std::vector<GemmSeconds> seconds =
      time_layer_gemms(*device, model::read_spec(dense_shape(step)), token_counts);
  for (std::size_t index = 0; index < seconds.size(); ++index) {
    step.report(
        fmt::format("A layer's four GEMMs, {} tokens", token_counts[index]),
        fmt::format("{:.1f} us, {:.2f} times the time of cuBLASLt's free choice",
                    1e6 * seconds[index].same_bits, seconds[index].same_bits / seconds[index].any_bits));
  }
}

void time_sparse_model(const Step& step) {
  time_model(step, *step.make_device(), sparse_shape(step), Dtype::fp8);
}

// With the default types and chunks.
void time_long_prompt(const Step& step) {
  if (!step.on_gpu()) throw Skipped("it needs a GPU");
  const model::Spec spec = model::read_spec(sparse_shape(step));
  const int tokens = std::min(spec.max_context, 512 * 1024);
  const std::unique_ptr<kernels::Device> device = step.make_device();
  StepTimer timer(*device, spec, cache_layout(spec, Dtype::bf16, Dtype::bf16),
                  {workload_for(step).prompt, tokens, 1, 1});
  timer.warm_up();
  const StepTimer::LongPrompt times = timer.long_prompt(tokens);
  step.report(
      fmt::format("A prompt of {} tokens, {} layers", tokens, spec.layers),
      fmt::format("{:.1f} s; its slowest step took {:.0f} ms", times.seconds, 1e3 * times.slowest_step));
}

void time_pytorch(const Step& step) {
  const std::filesystem::path script = find_data("torch_peer.py", "benchmarks/peers/torch_peer.py");
  if (!is_on_path("python3") ||
      Child({"python3", "-c", "import importlib.util as u; exit(not u.find_spec('torch'))"}).wait() != 0) {
    throw Skipped("python3 has no PyTorch");
  }
  const Workload load = workload_for(step);
  // The script imports lib.shape. The user's own PYTHONPATH stays, because PyTorch may be found through it.
  std::string python_path = "PYTHONPATH=" + find_data("lib", "benchmarks/lib").parent_path().string();
  if (const char* given = std::getenv("PYTHONPATH")) python_path += fmt::format(":{}", given);
  Command command{"env", python_path, "python3", "-B", script, step.options.device, dense_shape(step)};
  for (const int size : {load.one_context, load.streams, load.streams_context, load.prompt})
    command.push_back(std::to_string(size));
  Child python(command);
  while (const auto line = python.read_line()) {
    const std::size_t tab = line->find('\t');
    if (tab != std::string::npos) step.report("PyTorch: " + line->substr(0, tab), line->substr(tab + 1));
  }
  if (python.wait() != 0) throw std::runtime_error("PyTorch's benchmark failed");
}

}  // namespace baton::selftest
