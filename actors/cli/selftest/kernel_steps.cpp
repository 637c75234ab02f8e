// The self-test's steps that check single kernels.
#include <fmt/core.h>

#include "actors/cli/selftest/child.hpp"
#include "actors/cli/selftest/steps.hpp"
#include "kernels/check/usual_checks.hpp"
#include "kernels/gpu.hpp"

namespace baton::selftest {

void describe_device(const Step& step) {
  if (!step.on_gpu()) return step.report("CPU", step.make_device()->numerics_id());
  const std::vector<kernels::Gpu> gpus = kernels::find_gpus();
  for (std::size_t index = 0; index < gpus.size(); ++index) {
    step.report(fmt::format("GPU {}", index),
                fmt::format("{}, {} MiB, {}", gpus[index].name, gpus[index].memory_bytes >> 20,
                            gpus[index].numerics_id));
  }
}

void check_kernels(const Step& step) {
  const std::unique_ptr<kernels::Device> device = step.make_device();
  int checks = 0;
  int faults = 0;
  for (const auto& [title, check, operands] : kernels::usual_checks(*device)) {
    fmt::print(stderr, "{}\n", title);  // So that the log shows where a crash happened.
    const kernels::CheckResult result = run_check(check, *device, operands);
    checks += 1;
    if (!result.error && result.has_same_bits) continue;
    step.report(title, result.error.value_or("its bits depend on the batch"));
    faults += 1;
  }
  step.report("Kernels that are right, with the same bits in any batch",
              fmt::format("{} of {}", checks - faults, checks));
  if (faults > 0) throw std::runtime_error("some kernels are wrong");
}

void check_with_sanitizer(const Step& step) {
  const std::string usual = "/usr/local/cuda/bin/compute-sanitizer";
  const std::string program = is_on_path("compute-sanitizer") ? "compute-sanitizer" : usual;
  if (!step.on_gpu() || (program == usual && !std::filesystem::exists(usual)))
    throw Skipped("it needs a GPU and compute-sanitizer");
  for (const char* tool : {"memcheck", "racecheck"}) {
    Command command = baton_command({"selftest", "--one-step", "kernels", "--device", "cuda"});
    // Only baton's own kernels.
    command.insert(command.begin(),
                   {program, "--tool", tool, "--error-exitcode", "1", "--kernel-name", "kns=baton"});
    Child child(command);
    while (const auto line = child.read_line()) fmt::print(stderr, "{}\n", *line);
    if (child.wait() != 0) throw std::runtime_error(fmt::format("{} found a fault", tool));
    step.report(fmt::format("compute-sanitizer's {}", tool), "no fault in the kernels' checks");
  }
}

}  // namespace baton::selftest
