#include "actors/cli/selftest/gemm_timer.hpp"

#include <algorithm>
#include <deque>

#include "actors/cli/selftest/step_timer.hpp"
#include "kernels/check/samples.hpp"

namespace baton::selftest {
namespace {

using kernels::Activations;
using kernels::Dtype;
using kernels::Gemm;

class GemmTimer {
 public:
  explicit GemmTimer(kernels::Device& device)
      : device_(device), arrays_(device), noise_(random_, Dtype::bf16, 16 * 61, 1024) {}
  ~GemmTimer() { device_.forget_replays(); }

  kernels::Matrix weights(int rows, int columns) {
    std::vector<std::byte>& bytes = host_weights_.emplace_back();
    const std::size_t size = kernels::Matrix::dense_bytes(Dtype::bf16, rows, columns);
    bytes.reserve(size + noise_.storage.size());
    while (bytes.size() < size) bytes.insert(bytes.end(), noise_.storage.begin(), noise_.storage.end());
    return device_.place(kernels::Matrix::dense(bytes.data(), Dtype::bf16, rows, columns));
  }

  // Pairs of random bf16 also serve as random f32.
  Activations table(int rows, int width) {
    return {reinterpret_cast<float*>(arrays_.repeated(noise_.storage, sizeof(float) * rows * width)), rows,
            width, device_.operand_dtype(Dtype::bf16)};
  }

  // The time of one call, in the best of several rounds. A GPU runs the calls as a graph.
  double best_seconds(const std::function<void()>& call) {
    const int calls = device_.has_graphs() ? 10 : 1;
    const int key = ++graphs_;
    double best = 1e9;
    for (int round = 0; round < 5; ++round) {
      best = std::min(best, seconds_of([&] {
                        device_.replay(key, [&] {
                          for (int index = 0; index < calls; ++index) call();
                        });
                        device_.synchronize();
                      }));
    }
    return best / calls;
  }

  GemmSeconds time_gemms(const std::vector<Gemm>& ops) {
    const auto seconds = [&](bool any_bits) {
      return best_seconds([&] {
        for (Gemm op : ops) {
          op.any_bits = any_bits;
          device_.gemm({&op, 1});
        }
      });
    };
    return {seconds(false), seconds(true)};
  }

 private:
  kernels::Device& device_;
  kernels::check::DeviceArrays arrays_;
  std::mt19937 random_{1};
  kernels::check::RandomMatrix noise_;
  std::deque<std::vector<std::byte>> host_weights_;  // A CPU reads them in place.
  int graphs_ = 0;
};

}  // namespace

Ceilings measure_ceilings(kernels::Device& device) {
  const int size = device.has_graphs() ? 8192 : 1024;
  const int long_rows = device.has_graphs() ? 4 * size : 128 * size;
  GemmTimer timer(device);
  const kernels::Matrix weights = timer.weights(long_rows, size);
  const Activations source = timer.table(long_rows / 2, size);
  const Activations target = timer.table(long_rows / 2, size);
  const Gemm gemv{.input = source.first(1), .weights = weights, .output = {target.data, 1, long_rows}};
  const Gemm gemm{
      .input = source.first(size), .weights = weights.row_range(0, size), .output = target.first(size)};
  const double bytes = 2.0 * long_rows * size;
  const double copied =
      2 * bytes / timer.best_seconds([&] { device.copy_rows({.input = source, .output = target}); });
  const auto least_seconds = [&](const Gemm& op) {
    const GemmSeconds seconds = timer.time_gemms({op});
    return std::min(seconds.same_bits, seconds.any_bits);
  };
  return {std::max(copied, bytes / least_seconds(gemv)), 2.0 * size * size * size / least_seconds(gemm)};
}

std::vector<GemmSeconds> time_layer_gemms(kernels::Device& device, const model::Spec& spec,
                                          const std::vector<int>& token_counts) {
  GemmTimer timer(device);
  const int most_tokens = std::ranges::max(token_counts);
  std::vector<Gemm> ops;
  const auto add = [&](int rows, int columns) {
    rows = kernels::padded(rows);
    columns = kernels::padded(columns);
    ops.push_back({.input = timer.table(most_tokens, columns),
                   .weights = timer.weights(rows, columns),
                   .output = timer.table(most_tokens, rows)});
  };
  add((spec.heads + 2 * spec.attention.kv_heads) * spec.attention.head_dim, spec.hidden_size);
  add(spec.hidden_size, spec.heads * spec.attention.head_dim);
  add(2 * spec.intermediate_size, spec.hidden_size);
  add(spec.hidden_size, spec.intermediate_size);
  std::vector<GemmSeconds> seconds;
  for (const int tokens : token_counts) {
    for (Gemm& op : ops) op.input.rows = op.output.rows = tokens;
    seconds.push_back(timer.time_gemms(ops));
  }
  return seconds;
}

}  // namespace baton::selftest
