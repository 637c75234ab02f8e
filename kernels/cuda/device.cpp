// The CUDA back end: which kernel or library does each operation.
#include <algorithm>
#include <bit>
#include <cassert>

#include "kernels/cuda/blas.hpp"
#include "kernels/cuda/copier.hpp"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/queue.hpp"
#include "kernels/gpu.hpp"

namespace baton::kernels {
namespace cuda {
namespace {

// Raise it whenever a kernel's arithmetic changes.
constexpr int kernel_version = 1;

// Holds the gates and ups of 4,096 tokens of Llama-3.1-8B. An operation that needs more works in turns.
constexpr std::size_t most_scratch_bytes = 256 << 20;

cudaDeviceProp properties_of(int gpu) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, gpu), "describe a GPU");
  return properties;
}

std::string numerics_id_of(const cudaDeviceProp& properties) {
  return "cuda-sm" + std::to_string(10 * properties.major + properties.minor) + "-" +
         std::to_string(kernel_version);
}

template <class Memory>
Buffer as_buffer(Memory memory) {
  return {memory.release(), typename Memory::deleter_type()};
}

class CudaDevice final : public GpuDevice {
 public:
  // The GPU must be this thread's current one.
  CudaDevice(int gpu, const cudaDeviceProp& properties)
      : gpu_(gpu),
        numerics_id_(numerics_id_of(properties)),
        scratch_bytes_(std::min(most_scratch_bytes, std::bit_floor(properties.totalGlobalMem / 64))),
        scratch_(allocate_on_device(scratch_bytes_)),
        blas_(scratch_bytes_ / 8),  // 32 MiB, which is what cuBLAS asks for on Hopper and Blackwell.
        copier_(scratch_bytes_ / 16) {}

  std::string numerics_id() const override { return numerics_id_; }

  Dtype operand_dtype(Dtype weights) const override { return weights; }
  int query_block_tokens() const override { return cuda::query_block_tokens; }
  void adopt_thread() override { check(cudaSetDevice(gpu_), "use its GPU"); }
  void* stream() const override { return queue_.stream(); }

  Buffer allocate(std::size_t bytes) override {
    DeviceMemory memory = allocate_on_device(bytes);
    if (bytes > 0) check(cudaMemsetAsync(memory.get(), 0, bytes, queue_.stream()), "clear memory");
    synchronize();  // The copier does not wait for the queue.
    return as_buffer(std::move(memory));
  }

  Buffer allocate_staging(std::size_t bytes) override { return as_buffer(allocate_pinned(bytes)); }

  Buffer pin(std::span<std::byte> memory) override {
    check(cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterDefault), "pin host memory");
    return {memory.data(), [](std::byte* start) { cudaHostUnregister(start); }};
  }

  Matrix place(const Matrix& host) override {
    const std::size_t row_bytes = bytes_of(host.dtype, host.columns);
    std::byte* rows = constants_.emplace_back(allocate_on_device(row_bytes * host.rows)).get();
    if (rows != nullptr) {
      const int rows_at_once = fitting(row_bytes * panel_rows) * panel_rows;
      for (int first = 0; first < host.rows; first += rows_at_once) {
        unpack(host, first, std::min(rows_at_once, host.rows - first), rows + first * row_bytes);
      }
    }
    return {rows,
            host.dtype,
            host.rows,
            host.columns,
            row_bytes * panel_rows,
            place_scales(host),
            scale_bytes(host.dtype, host.columns)};
  }

  const float* place(std::span<const float> host) override {
    std::byte* copy = constants_.emplace_back(allocate_on_device(host.size_bytes())).get();
    upload(std::as_bytes(host), copy);
    synchronize();
    return reinterpret_cast<const float*>(copy);
  }

  void upload(std::span<const std::byte> host, void* target) override { queue_.upload(host, target); }
  void download(const void* source, std::span<std::byte> host) override { queue_.download(source, host); }
  std::uint64_t fence() override { return queue_.fence(); }
  bool has_passed(std::uint64_t fence) override { return queue_.has_passed(fence); }
  void synchronize() override { queue_.synchronize(); }
  std::uint64_t progress() const override { return queue_.progress(); }
  void replay(int key, const std::function<void()>& work) override { queue_.replay(key, work); }
  void forget_replays() override { queue_.forget_replays(); }

  void gather(std::span<const std::span<std::byte>> pieces, std::span<std::byte> whole) override {
    copier_.gather(pieces, whole);
  }

  void scatter(std::span<const std::byte> whole, std::span<const std::span<std::byte>> pieces) override {
    copier_.scatter(whole, pieces);
  }

  void embed(const Embed& op) override { launch_embed(queue_.stream(), op); }
  void copy_rows(const CopyRows& op) override { launch_copy_rows(queue_.stream(), op); }
  void add_norm(const AddNorm& op) override { launch_add_norm(queue_.stream(), op); }
  void rotate_and_store(const RotateAndStore& op) override { launch_rotate_and_store(queue_.stream(), op); }
  void steer(const Steer& op) override { launch_steer(queue_.stream(), op); }
  void draw(const Draw& op) override { launch_draw(queue_.stream(), op, scratch()); }
  void mark_overflows(const MarkOverflows& op) override { launch_mark_overflows(queue_.stream(), op); }

  void matmul(std::span<const Matmul> ops) override {
    const auto is_alike = [&](const Matmul& op) {
      return op.input.rows == ops.front().input.rows && op.weights.dtype == ops.front().weights.dtype &&
             !is_mixed(op);
    };
    if (ops.size() <= thin_products_at_once && std::all_of(ops.begin(), ops.end(), is_alike) &&
        is_thin(ops.front())) {
      return launch_thin_products(queue_.stream(), ops);
    }
    for (const Matmul& op : ops) multiply(op);
  }

  void attention(const Attention& op) override {
    if (fits_tensor_cores(op.cache)) return launch_attention(queue_.stream(), op, scratch());
    launch_plain_attention(queue_.stream(), op);
  }

  void grouped_matmul(const GroupedMatmul& op) override { launch_mixed_products(queue_.stream(), op); }
  void route(const Route& op) override { launch_route(queue_.stream(), op); }
  void experts(const Experts& op) override { launch_experts(queue_.stream(), op); }
  void turn_heads(const TurnHeads& op) override { launch_turn_heads(queue_.stream(), op); }
  void store_rows(const StoreRows& op) override { launch_store_rows(queue_.stream(), op); }
  void store_keys(const StoreKeys& op) override { launch_store_keys(queue_.stream(), op); }
  void compress(const Compress& op) override { launch_compress(queue_.stream(), op); }
  void pick_rows(const PickRows& op) override { launch_pick_rows(queue_.stream(), op, scratch()); }
  void latent_attention(const LatentAttention& op) override { launch_latent_attention(queue_.stream(), op); }
  void merge_strands(const MergeStrands& op) override { launch_merge_strands(queue_.stream(), op); }
  void update_strands(const UpdateStrands& op) override { launch_update_strands(queue_.stream(), op); }

 private:
  static bool is_mixed(const Matmul& op) { return op.input.dtype != op.weights.dtype; }
  static bool is_thin(const Matmul& op) { return op.input.rows <= thin_product_tokens; }

  Scratch scratch() const { return {scratch_.get(), scratch_bytes_}; }

  // How many things of this size the scratch memory holds.
  int fitting(std::size_t bytes) const {
    assert(bytes <= scratch_bytes_);
    return static_cast<int>(scratch_bytes_ / bytes);
  }

  void unpack(const Matrix& host, int first_row, int rows, std::byte* target) {
    const Matrix packed = Matrix::dense(scratch_.get(), host.dtype, rows, host.columns);
    check(cudaMemcpy2DAsync(scratch_.get(), packed.panel_stride, host.data + host.offset(first_row, 0),
                            host.panel_stride, packed.panel_stride, rows / panel_rows, cudaMemcpyHostToDevice,
                            queue_.stream()),
          "upload weights");
    launch_unpack(queue_.stream(), packed, target);
  }

  // They stay in their panels.
  const std::byte* place_scales(const Matrix& host) {
    const std::size_t panel_bytes = scale_bytes(host.dtype, host.columns);
    const int panels = host.rows / panel_rows;
    if (panel_bytes == 0 || panels == 0) return nullptr;
    std::byte* scales = constants_.emplace_back(allocate_on_device(panel_bytes * panels)).get();
    check(cudaMemcpy2DAsync(scales, panel_bytes, host.scales, host.scale_stride, panel_bytes, panels,
                            cudaMemcpyHostToDevice, queue_.stream()),
          "upload scales");
    return scales;
  }

  void multiply(const Matmul& op) {
    if (is_mixed(op)) return grouped_matmul({op});
    // A rank's share of a matrix may be empty, which cuBLASLt refuses.
    if (is_thin(op) || op.weights.rows == 0 || op.weights.columns == 0) {
      return launch_thin_products(queue_.stream(), {&op, 1});
    }
    if (op.gated) return multiply_and_gate(op);
    blas_.multiply(queue_.stream(), op.input, op.weights, {op.output.data, Dtype::f32, op.output.width});
    if (op.bias != nullptr) launch_add_bias(queue_.stream(), op);
  }

  void multiply_and_gate(const Matmul& op) {
    const int tokens_at_once = fitting(element_bytes(op.output.dtype) * op.weights.rows);
    for (int first = 0; first < op.input.rows; first += tokens_at_once) {
      const int tokens = std::min(tokens_at_once, op.input.rows - first);
      Matmul part = op;
      part.input = op.input.range(first, tokens);
      part.output = op.output.range(first, tokens);
      blas_.multiply(queue_.stream(), part.input, op.weights,
                     {scratch_.get(), op.output.dtype, op.weights.rows});
      launch_gate(queue_.stream(), part, scratch_.get());
    }
  }

  int gpu_;
  std::string numerics_id_;
  std::size_t scratch_bytes_;
  DeviceMemory scratch_;
  std::vector<DeviceMemory> constants_;
  Blas blas_;
  Copier copier_;
  Queue queue_;  // Last, so that it has run out before anything that it uses is freed.
};

}  // namespace
}  // namespace cuda

void baton_find_gpus(std::vector<Gpu>& gpus) {
  int driver = 0;
  cuda::check(cudaDriverGetVersion(&driver), "ask for the driver's version");
  if (driver == 0) throw std::runtime_error("no NVIDIA driver is installed");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice) throw std::runtime_error("the NVIDIA driver finds no GPU");
  cuda::check(status, "list the GPUs");
  for (int gpu = 0; gpu < count; ++gpu) {
    const cudaDeviceProp properties = cuda::properties_of(gpu);
    if (properties.major < 8) {
      throw std::runtime_error("GPU " + std::to_string(gpu) + ", " + properties.name +
                               ", is older than Ampere; CUDA_VISIBLE_DEVICES can hide it");
    }
    gpus.push_back({properties.name, properties.totalGlobalMem, cuda::numerics_id_of(properties)});
  }
}

GpuDevice* baton_make_cuda_device(int gpu) {
  cuda::check(cudaSetDevice(gpu), "use its GPU");
  return new cuda::CudaDevice(gpu, cuda::properties_of(gpu));
}

}  // namespace baton::kernels
