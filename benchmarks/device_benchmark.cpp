// A device's ceilings, and its decode attention for a model's heads, as JSON:
//
//   device_benchmark cpu|cuda MODEL_FOLDER
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "kernels/gpu.hpp"
#include "model/dummy_tensors.hpp"
#include "model/spec.hpp"

namespace baton::kernels {
namespace {

constexpr int streams = 32;
constexpr int context = 4096;

class Bench {
 public:
  Bench(std::unique_ptr<Device> device, const model::Spec& spec)
      : device_(std::move(device)), spec_(spec), noise_(spec) {}

  // The better of copying, with the bytes read and written, and of only reading, in a product with one token.
  double bytes_per_second() {
    constexpr int rows = 32768;
    constexpr int columns = 8192;
    const CopyRows copy{.input = operands(rows / 2, columns), .output = operands(rows / 2, columns)};
    const Matmul read = product(1, rows, columns);
    const double bytes = 2.0 * rows * columns;
    return std::max(2 * bytes / seconds([&] { device_->copy_rows(copy); }), bytes / seconds([&] {
                                                                              device_->matmul({&read, 1});
                                                                            }));
  }

  double flops_per_second(int size) {
    const Matmul op = product(size, size, size);
    return 2.0 * size * size * size / seconds([&] { device_->matmul({&op, 1}); });
  }

  double attention_bytes_per_second() {
    const int width = padded(spec_.head_dim);
    PagedKv cache{.dtype = Dtype::bf16, .heads = spec_.kv_heads, .head_width = width};
    cache.page_stride = 2 * cache.matrix_bytes() * cache.heads;
    std::vector<std::int32_t> pages(streams * context / page_tokens);
    std::iota(pages.begin(), pages.end(), 0);
    std::shuffle(pages.begin(), pages.end(), std::mt19937(1));
    const std::size_t bytes = cache.page_stride * pages.size();
    cache.data = copy_of(noise(bytes));
    std::vector<QueryBlock> blocks;
    for (int stream = 0; stream < streams; ++stream)
      blocks.push_back({stream, 1, context - 1, stream * context / page_tokens});
    Activations queries = operands(streams, spec_.heads * width);
    queries.dtype = Dtype::f32;
    const Attention op{.queries = queries,
                       .cache = cache,
                       .group_size = spec_.heads / spec_.kv_heads,
                       .blocks = copy_of(blocks),
                       .block_count = streams,
                       .pages = copy_of(pages),
                       .output = operands(streams, queries.width),
                       .single_blocks = streams};
    return static_cast<double>(bytes) / seconds([&] { device_->attention(op); });
  }

 private:
  // Random bf16, and so random f32 too. On zeros a GPU draws less power, and runs faster than it would in
  // use.
  std::vector<std::byte> noise(std::size_t bytes) const {
    std::vector<std::byte> values(bytes);
    noise_.read(noise_.find({"any", {}, {model::Stored::bf16}}), 0, values);
    return values;
  }

  template <class T>
  T* copy_of(const std::vector<T>& values) {
    std::byte* copy = buffers_.emplace_back(device_->allocate(values.size() * sizeof(T))).get();
    device_->upload(std::as_bytes(std::span(values)), copy);
    device_->synchronize();
    return reinterpret_cast<T*>(copy);
  }

  Activations operands(int rows, int width) {
    auto* data = reinterpret_cast<float*>(copy_of(noise(sizeof(float) * rows * width)));
    return {data, rows, width, device_->operand_dtype(Dtype::bf16)};
  }

  Matmul product(int tokens, int rows, int columns) {
    const std::byte* weights =
        constants_.emplace_back(noise(element_bytes(Dtype::bf16) * rows * columns)).data();
    Activations output = operands(tokens, rows);
    output.dtype = Dtype::f32;
    return {.input = operands(tokens, columns),
            .weights = device_->place(Matrix::dense(weights, Dtype::bf16, rows, columns)),
            .output = output};
  }

  // For one call, in the best of several rounds.
  double seconds(const std::function<void()>& call) {
    constexpr int calls = 20;
    double best = 1e9;
    for (int round = 0; round < 4; ++round) {
      const auto start = std::chrono::steady_clock::now();
      for (int index = 0; index < calls; ++index) call();
      device_->synchronize();
      best = std::min(
          best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls);
    }
    return best;
  }

  std::unique_ptr<Device> device_;
  model::Spec spec_;
  model::DummyTensors noise_;
  std::vector<std::vector<std::byte>> constants_;
  std::vector<Buffer> buffers_;
};

void run(const std::string& device, const char* folder) {
  model::Spec spec = model::read_spec(folder);
  spec.weight_dtype = Dtype::bf16;
  const bool on_gpu = device == "cuda";
  Bench bench(
      on_gpu ? make_cuda_device(0) : make_cpu_device(static_cast<int>(std::thread::hardware_concurrency())),
      spec);
  const double bandwidth = bench.bytes_per_second();
  const double matrix_rate = bench.flops_per_second(on_gpu ? 8192 : 1024);
  fmt::print(R"({{"bandwidth": {}, "matrix_rate": {}, "attention": {}}})"
             "\n",
             bandwidth, matrix_rate, bench.attention_bytes_per_second());
}

}  // namespace
}  // namespace baton::kernels

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: device_benchmark cpu|cuda MODEL_FOLDER");
  baton::kernels::run(argv[1], argv[2]);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
