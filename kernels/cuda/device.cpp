// The CUDA back end: which kernel or library does each operation.
#include <algorithm>
#include <bit>
#include <cstdio>

#include "kernels/cuda/constants.hpp"
#include "kernels/cuda/copier.hpp"
#include "kernels/cuda/gemm_dispatcher.hpp"
#include "kernels/cuda/ipc.hpp"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/queue.hpp"
#include "kernels/gpu.hpp"

namespace baton::kernels {
namespace cuda {
namespace {

// Raise it whenever a kernel's arithmetic changes.
constexpr int kernel_version = 3;

// Holds the gates and ups of 4,096 tokens of Llama-3.1-8B. An operation that needs more takes its tokens in
// several passes.
constexpr std::size_t most_scratch_bytes = 256 << 20;

cudaDeviceProp properties_of(int gpu) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, gpu), "describe a GPU");
  return properties;
}

// The toolkit's version stands for its mathematical functions. cuBLASLt's version changes no bit: see
// gemm_dispatcher.hpp.
std::string numerics_id_of(const cudaDeviceProp& properties) {
  return "cuda" + std::to_string(CUDART_VERSION / 1000) + "." + std::to_string(CUDART_VERSION % 1000 / 10) +
         "-sm" + std::to_string(10 * properties.major + properties.minor) + "-" +
         std::to_string(kernel_version);
}

std::string uuid_of(const cudaDeviceProp& properties) {
  std::string text = "GPU";
  for (int index = 0; index < 16; ++index) {
    const bool starts_part = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
    std::array<char, 4> digits{};
    std::snprintf(digits.data(), digits.size(), starts_part ? "-%02x" : "%02x",
                  static_cast<unsigned char>(properties.uuid.bytes[index]));
    text += digits.data();
  }
  return text;
}

template <class Memory>
Buffer as_buffer(Memory memory) {
  return {memory.release(), typename Memory::deleter_type()};
}

class CudaDevice final : public GpuDevice {
 public:
  // The GPU must be this thread's current one.
  CudaDevice(int gpu, const cudaDeviceProp& properties, GpuKernels kernels)
      : gpu_(gpu),
        multiprocessors_(properties.multiProcessorCount),
        is_fast_(kernels == GpuKernels::fast),
        numerics_id_(numerics_id_of(properties) + numerics_suffix(kernels)),
        scratch_bytes_(std::min(most_scratch_bytes, std::bit_floor(properties.totalGlobalMem / 64))),
        scratch_(allocate_on_device(scratch_bytes_)),
        constants_(scratch()),
        gemms_(scratch(), multiprocessors_),
        copier_(scratch_bytes_ / 16) {}

  std::string numerics_id() const override { return numerics_id_; }

  Dtype operand_dtype(Dtype weights) const override {
    return is_fast_ ? tensor_core_operands(weights) : Dtype::f32;
  }
  int multiprocessors() const override { return multiprocessors_; }
  bool sums_slices() const override { return false; }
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
    if (cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterDefault) != cudaSuccess) {
      cudaGetLastError();  // Clears the error, or cuBLASLt would report it as its own.
      return nullptr;
    }
    return {memory.data(), [](std::byte* start) { cudaHostUnregister(start); }};
  }

  Shared allocate_shared(std::size_t bytes) override { return allocate_for_ipc(gpu_, bytes); }
  Buffer map_shared(int descriptor, std::size_t bytes) override {
    return map_from_ipc(gpu_, descriptor, bytes);
  }

  Matrix place(const Matrix& host) override { return constants_.place(queue_.stream(), host, host.dtype); }

  Matrix place_for(const Matrix& host, Dtype operands) override {
    return constants_.place(queue_.stream(), host,
                            is_scaled(host.dtype) || operands == Dtype::f32 ? host.dtype : operands);
  }

  const float* place(std::span<const float> host) override { return constants_.place(queue_.stream(), host); }

  void upload(std::span<const std::byte> host, void* target) override { queue_.upload(host, target); }
  void download(const void* source, std::span<std::byte> host) override { queue_.download(source, host); }
  std::uint64_t fence() override { return queue_.fence(); }
  bool has_passed(std::uint64_t fence) override { return queue_.has_passed(fence); }
  void synchronize() override { queue_.synchronize(); }
  std::uint64_t progress() const override { return queue_.progress(); }
  bool has_queued_work() const override { return queue_.has_queued_work(); }
  bool has_graphs() const override { return true; }
  void replay(int key, const std::function<void()>& work) override { queue_.replay(key, work); }
  void forget_replays() override { queue_.forget_replays(); }

  void gather(std::span<const std::span<std::byte>> pieces, std::span<std::byte> whole) override {
    copier_.gather(pieces, whole);
  }

  void scatter(std::span<const std::byte> whole, std::span<const std::span<std::byte>> pieces) override {
    copier_.scatter(whole, pieces);
  }

  void embed(const Embed& op) override { launch_embed(queue_.stream(), op); }
  void make_rope_table(const RopeTable& op) override { launch_rope_table(queue_.stream(), op); }
  void copy_rows(const CopyRows& op) override { launch_copy_rows(queue_.stream(), op); }
  void add_norm(const AddNorm& op) override { launch_add_norm(queue_.stream(), op); }
  void rope_and_store(const RopeAndStore& op) override { launch_rope_and_store(queue_.stream(), op); }
  void process_logits(const ProcessLogits& op) override { launch_process_logits(queue_.stream(), op); }
  void sample(const Sample& op) override { launch_sample(queue_.stream(), op, scratch()); }
  void mark_overflows(const MarkOverflows& op) override { launch_mark_overflows(queue_.stream(), op); }

  void gemm(std::span<const Gemm> ops) override { gemms_.gemm(queue_.stream(), ops, nullptr); }
  void checked_gemm(std::span<const Gemm> ops, float* marks) override {
    gemms_.gemm(queue_.stream(), ops, marks);
  }
  void grouped_gemm(const GroupedGemm& op) override { gemms_.grouped_gemm(queue_.stream(), op); }
  void moe(const Moe& op) override { gemms_.moe(queue_.stream(), op); }

  void gqa(const Gqa& op) override {
    if (is_fast_ && fits_tensor_cores(op.cache)) return launch_gqa(queue_.stream(), op, scratch());
    launch_scalar_gqa(queue_.stream(), op);
  }

  void mla(const Mla& op) override {
    const bool is_narrow = op.queries.dtype == Dtype::bf16 && op.output.dtype == Dtype::bf16 &&
                           op.cache.format.dtype != Dtype::f32;
    is_narrow ? launch_mla(queue_.stream(), op, scratch()) : launch_scalar_mla(queue_.stream(), op);
  }

  void advance_hc_streams(const AdvanceHcStreams& op) override {
    if (op.merge.output.dtype == Dtype::f32) return GpuDevice::advance_hc_streams(op);
    launch_advance_hc_streams(queue_.stream(), op, scratch());
  }

  void add_parts(const float* parts, int count, std::size_t stride, std::span<float> sum) override {
    launch_add_parts(queue_.stream(), parts, count, stride, sum);
  }

  void activate(const Activate& op) override { launch_activate(queue_.stream(), op); }
  void advance_window(const AdvanceWindow& op) override { launch_advance_window(queue_.stream(), op); }
  void short_conv(const ShortConv& op) override { launch_short_conv(queue_.stream(), op); }
  void delta_rule(const DeltaRule& op) override { launch_delta_rule(queue_.stream(), op); }
  void route(const Route& op) override { launch_route(queue_.stream(), op); }
  void rope_heads(const RopeHeads& op) override { launch_rope_heads(queue_.stream(), op); }
  void store_rows(const StoreRows& op) override { launch_store_rows(queue_.stream(), op); }
  void store_keys(const StoreKeys& op) override { launch_store_keys(queue_.stream(), op); }
  void compress(const Compress& op) override { launch_compress(queue_.stream(), op); }
  void indexer_top_k(const IndexerTopK& op) override { launch_indexer_top_k(queue_.stream(), op, scratch()); }
  void merge_hc_streams(const MergeHcStreams& op) override { launch_merge_hc_streams(queue_.stream(), op); }
  void update_hc_streams(const UpdateHcStreams& op) override {
    launch_update_hc_streams(queue_.stream(), op);
  }

 private:
  Scratch scratch() const { return {scratch_.get(), scratch_bytes_}; }

  int gpu_;
  int multiprocessors_;
  bool is_fast_;
  std::string numerics_id_;
  std::size_t scratch_bytes_;
  DeviceMemory scratch_;
  Constants constants_;
  GemmDispatcher gemms_;
  Copier copier_;
  Queue queue_;  // Declared last, so that it drains before anything that it uses is freed.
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
    gpus.push_back({properties.name, properties.totalGlobalMem, cuda::numerics_id_of(properties),
                    cuda::uuid_of(properties)});
  }
}

GpuDevice* baton_make_cuda_device(int gpu, GpuKernels kernels) {
  cuda::check(cudaSetDevice(gpu), "use its GPU");
  return new cuda::CudaDevice(gpu, cuda::properties_of(gpu), kernels);
}

}  // namespace baton::kernels
