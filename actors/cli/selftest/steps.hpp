// The self-test's steps. A step fails by throwing.
#pragma once

#include <memory>
#include <stdexcept>
#include <string_view>

#include "actors/cli/selftest/selftest.hpp"
#include "kernels/device.hpp"

namespace baton::selftest {

// What a step throws if this machine lacks what it needs.
class Skipped : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Step {
  const Options& options;
  int results;  // A descriptor.

  bool on_gpu() const { return options.device == "cuda"; }
  std::unique_ptr<kernels::Device> make_device(
      kernels::Precision precision = kernels::Precision::fastest) const;
  // One line of the results.
  void report(std::string_view what, std::string_view value) const;
};

// A file or folder that comes with baton, by its paths under share/baton and in the source tree. Throws
// Skipped.
std::filesystem::path find_data(const char* installed, const char* in_source);

void describe_device(const Step& step);
void check_kernels(const Step& step);
void check_fixtures(const Step& step);
void check_cluster(const Step& step);
void check_nccl(const Step& step);
void check_with_sanitizer(const Step& step);
void time_dense_model(const Step& step);
void time_sparse_model(const Step& step);
void time_long_prompt(const Step& step);
void time_pytorch(const Step& step);

}  // namespace baton::selftest
