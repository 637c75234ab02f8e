// Runs each step in a process of its own, so that a crash or a hang costs only that step, and writes its
// results down as they come.
#include "actors/cli/selftest/selftest.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <thread>

#include "actors/cli/selftest/child.hpp"
#include "actors/cli/selftest/steps.hpp"
#include "config/value.hpp"
#include "kernels/gpu.hpp"

namespace baton::selftest {
namespace {

namespace fs = std::filesystem;

struct NamedStep {
  const char* name;
  void (*run)(const Step&);
};

// The most informative steps come first. The first step always runs.
constexpr std::array all_steps{
    NamedStep{"device", describe_device},  NamedStep{"kernels", check_kernels},
    NamedStep{"fixtures", check_fixtures}, NamedStep{"cluster", check_cluster},
    NamedStep{"nccl", check_nccl},         NamedStep{"sparse", time_sparse_model},
    NamedStep{"dense", time_dense_model},  NamedStep{"long", time_long_prompt},
    NamedStep{"pytorch", time_pytorch},    NamedStep{"sanitizer", check_with_sanitizer}};

constexpr int skipped_status = 77;

// Libraries print to standard output too, so that goes to the log.
int run_one_step(const Options& options) {
  const Step step{options, fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)};
  dup2(STDERR_FILENO, STDOUT_FILENO);
  try {
    std::ranges::find(all_steps, options.one_step, &NamedStep::name)->run(step);
    return 0;
  } catch (const Skipped& reason) {
    step.report("Why", reason.what());
    return skipped_status;
  } catch (const std::exception& error) {
    step.report("Error", error.what());
    return 1;
  }
}

// On many machines PyTorch's wheels hold the only copy of CUDA's libraries. Their folders go last on the
// search path, so that the user's LD_LIBRARY_PATH wins.
void use_pytorchs_cuda_libraries() {
  if (!is_on_path("python3")) return;
  Child python({"python3", "-c",
                "import glob, site\nfor path in site.getsitepackages(): print(*glob.glob(path + "
                "'/nvidia/*/lib'), sep='\\n')"});
  const char* given = std::getenv("LD_LIBRARY_PATH");
  std::string path = given != nullptr ? given : "";
  while (const auto folder = python.read_line(Clock::now() + std::chrono::seconds(10))) {
    if (!folder->empty()) path += (path.empty() ? "" : ":") + *folder;
  }
  setenv("LD_LIBRARY_PATH", path.c_str(), 1);
}

class SelfTest {
 public:
  explicit SelfTest(const Options& options, Clock::duration allowed)
      : options_(options), deadline_(Clock::now() + allowed) {
    std::error_code error;
    fs::create_directories(options.output, error);
    if (error)
      throw std::runtime_error(fmt::format("--output: cannot make the folder \"{}\": {}",
                                           options.output.string(), error.message()));
    results_.open(options.output / "results.txt");
    if (!results_)
      throw std::runtime_error(
          fmt::format("--output: cannot write {}", (options.output / "results.txt").string()));
  }

  int run() {
    for (const NamedStep& step : all_steps) {
      const bool is_first = &step == all_steps.data();
      if (!is_first && !options_.steps.empty() && std::ranges::count(options_.steps, step.name) == 0)
        continue;
      const Clock::time_point start = Clock::now();
      const std::string outcome =
          start < deadline_ ? run_step(step.name) : "not run: the deadline has passed";
      write(fmt::format("{}: {} ({:.0f} s)", step.name, outcome,
                        std::chrono::duration<double>(Clock::now() - start).count()));
      all_passed_ = all_passed_ && (outcome == "passed" || outcome == "skipped");
      if (is_first && !all_passed_) break;
    }
    return all_passed_ ? 0 : 1;
  }

 private:
  std::string run_step(const std::string& name) {
    const fs::path log = options_.output / (name + ".log");
    Command command = baton_command(
        {"selftest", "--one-step", name, "--device", options_.device, "--output", options_.output});
    if (!options_.shape.empty()) command.insert(command.end(), {"--shape", options_.shape});
    if (!options_.sparse_shape.empty())
      command.insert(command.end(), {"--sparse-shape", options_.sparse_shape});
    write(name + "...");  // So that an interrupted run does not read like a whole one.
    Child child(command, log);
    while (const auto line = child.read_line(deadline_)) write("  " + *line);
    if (Clock::now() >= deadline_) return "stopped at the deadline";
    const int status = child.wait();
    if (status == 0 || status == skipped_status) return status == 0 ? "passed" : "skipped";
    return fmt::format("FAILED{}; see {}", status > 128 ? fmt::format(" by signal {}", status - 128) : "",
                       log.string());
  }

  void write(const std::string& line) {
    results_ << line << '\n' << std::flush;
    fmt::print("{}\n", line);
    std::fflush(stdout);
  }

  const Options& options_;
  Clock::time_point deadline_;
  std::ofstream results_;
  bool all_passed_ = true;
};

}  // namespace

std::unique_ptr<kernels::Device> Step::make_device(kernels::Precision precision) const {
  if (on_gpu()) return kernels::make_cuda_device(0);
  return kernels::make_cpu_device(static_cast<int>(std::thread::hardware_concurrency()), precision);
}

void Step::report(std::string_view what, std::string_view value) const {
  dprintf(results, "%s\n", fmt::format("{:<52} {}", what, value).c_str());
}

fs::path find_data(const char* installed, const char* in_source) {
  const fs::path beside =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "share/baton" / installed;
  for (const fs::path& path : {beside, fs::path(BATON_SOURCE) / in_source}) {
    if (fs::exists(path)) return path;
  }
  throw Skipped(fmt::format("there is no {}; a bundle has it", beside.string()));
}

std::vector<std::string> step_names() {
  std::vector<std::string> names(all_steps.size());
  std::ranges::transform(all_steps, names.begin(), &NamedStep::name);
  return names;
}

int run(Options options) {
  if (!options.one_step.empty()) return run_one_step(options);
  const auto allowed = config::Value("--deadline", options.deadline).duration();
  if (options.device.empty())
    options.device = fs::exists("/dev/nvidiactl") || fs::exists("/dev/dxg") ? "cuda" : "cpu";
  if (options.device == "cuda") use_pytorchs_cuda_libraries();
  return SelfTest(options, allowed).run();
}

}  // namespace baton::selftest
