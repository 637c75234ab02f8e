// The device interface that model code is written against. The CPU, CUDA and reference back ends implement
// it.
//
// A device has one queue. Operations, uploads and downloads take effect in the order of their calls, which
// come from one thread, and may still be running when a call returns. Callers never read device memory
// directly.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "kernels/ops/activation.hpp"
#include "kernels/ops/delta_net.hpp"
#include "kernels/ops/gqa.hpp"
#include "kernels/ops/hyper_connections.hpp"
#include "kernels/ops/logits_processors.hpp"
#include "kernels/ops/mla.hpp"
#include "kernels/ops/moe.hpp"
#include "kernels/ops/ops.hpp"
#include "kernels/ops/overflow.hpp"

namespace baton::kernels {

// Owns device memory. It must not outlive its device.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

class Device {
 public:
  virtual ~Device() = default;

  // Names the back end, instruction set and kernel version. Equal ids give equal bits.
  virtual std::string numerics_id() const = 0;

  // The activation type that this device multiplies fastest with weights of this type. f32 always works.
  virtual Dtype operand_dtype(Dtype weights) const = 0;
  // The type to which the device itself rounds f32 activations for weights of this type, as a CPU may.
  virtual Dtype rounds_inputs_to(Dtype /*weights*/) const { return Dtype::f32; }
  // Whether the device adds up the slices of Gemm::slice_ends as a tree, so that the TP size changes no bit.
  virtual bool sums_slices() const = 0;
  virtual int query_block_tokens() const = 0;
  // A GPU's number of SMs, which decides what kernel a batch gets.
  virtual int multiprocessors() const { return 1; }

  // Every thread except the one that made the device must call this before any other method.
  virtual void adopt_thread() = 0;

  // The memory is zeroed. On a CPU it takes up physical memory only as it is touched.
  virtual Buffer allocate(std::size_t bytes) = 0;
  // Host memory that `gather` and `scatter` reach at full speed.
  virtual Buffer allocate_staging(std::size_t bytes) = 0;

  // Makes constants in host memory readable by operations, for the life of the device. The copy in host
  // memory must live as long as the device: a CPU reads it in place, which is how ranks share one copy of the
  // weights. A GPU's copy has a layout of its own.
  virtual Matrix place(const Matrix& host) = 0;
  // Like place(), for weights that are only multiplied with activations of this type. A GPU rounds wider
  // weights to that type.
  virtual Matrix place_for(const Matrix& host, Dtype /*operands*/) { return place(host); }
  virtual const float* place(std::span<const float> host) = 0;

  // An upload has read the host memory when it returns. A download has written the host memory once a later
  // fence has passed.
  virtual void upload(std::span<const std::byte> host, void* target) = 0;
  virtual void download(const void* source, std::span<std::byte> host) = 0;

  // Queues a fence and returns its number, counting from 1.
  virtual std::uint64_t fence() = 0;
  virtual bool has_passed(std::uint64_t fence) = 0;
  // Sleeps until the queue is empty.
  virtual void synchronize() = 0;
  // The last fence that is known to have passed. Safe from any thread.
  virtual std::uint64_t progress() const = 0;
  // Rises while a long operation runs, if the device can tell. Safe from any thread.
  virtual std::uint64_t tasks_done() const { return 0; }
  // Whether a GPU has yet to reach a queued fence. Safe from any thread.
  virtual bool has_queued_work() const { return false; }

  // Queues what `work` queues. A GPU records the work as a CUDA graph, without its fences, and later launches
  // the graph instead. So under one key `work` must always make the same calls, and none that uploads or
  // downloads.
  virtual void replay(int key, const std::function<void()>& work) = 0;
  virtual bool has_graphs() const { return false; }
  // Drops the graphs. Call it when the memory that they use is freed.
  virtual void forget_replays() {}

  // Copy between pieces of device memory, each aligned to 16 bytes at both ends, and their concatenation in
  // host or device memory. These bypass the queue: they are complete on return, and safe from a second thread
  // for memory that no queued operation uses.
  virtual void gather(std::span<const std::span<std::byte>> pieces, std::span<std::byte> whole) = 0;
  virtual void scatter(std::span<const std::byte> whole, std::span<const std::span<std::byte>> pieces) = 0;

  virtual void embed(const Embed& op) = 0;
  virtual void make_rope_table(const RopeTable& op) = 0;
  virtual void copy_rows(const CopyRows& op) = 0;
  virtual void add_norm(const AddNorm& op) = 0;
  // The GEMMs are independent of each other, and may run at once.
  virtual void gemm(std::span<const Gemm> ops) = 0;
  virtual void activate(const Activate& op) = 0;
  virtual void process_logits(const ProcessLogits& op) = 0;
  virtual void sample(const Sample& op) = 0;
  virtual void mark_overflows(const MarkOverflows& op) = 0;

  virtual void rope_and_store(const RopeAndStore& op) = 0;
  virtual void gqa(const Gqa& op) = 0;
  virtual void advance_window(const AdvanceWindow& op) = 0;

  virtual void short_conv(const ShortConv& op) = 0;
  virtual void delta_rule(const DeltaRule& op) = 0;

  virtual void grouped_gemm(const GroupedGemm& op) = 0;
  virtual void route(const Route& op) = 0;
  virtual void moe(const Moe& op) = 0;

  virtual void rope_heads(const RopeHeads& op) = 0;
  virtual void store_rows(const StoreRows& op) = 0;
  virtual void store_keys(const StoreKeys& op) = 0;
  virtual void compress(const Compress& op) = 0;
  virtual void indexer_top_k(const IndexerTopK& op) = 0;
  virtual void mla(const Mla& op) = 0;

  virtual void merge_hc_streams(const MergeHcStreams& op) = 0;
  virtual void update_hc_streams(const UpdateHcStreams& op) = 0;

  // Sequences of the operations above, which a device may fuse.

  // Up to three GEMMs of the same tokens, whose outputs are then checked as by MarkOverflows.
  virtual void checked_gemm(std::span<const Gemm> ops, float* marks) {
    gemm(ops);
    MarkOverflows check{.marks = marks};
    std::ranges::transform(ops, check.tables.begin(), &Gemm::output);
    mark_overflows(check);
  }

  // An MLP: a GEMM with SwiGLU, and one that takes its whole output. That output is only working memory.
  virtual void mlp(const Gemm& gate_up, const Gemm& down) {
    gemm({&gate_up, 1});
    gemm({&down, 1});
  }

  virtual void advance_hc_streams(const AdvanceHcStreams& op) {
    if (op.update.data != nullptr)
      update_hc_streams({op.merge.hc_streams, op.merge.count, op.update, op.mixes});
    const Gemm logits{.input = op.merge.hc_streams, .weights = op.logit_weights, .output = op.merge.logits};
    gemm({&logits, 1});
    merge_hc_streams(op.merge);
  }
};

// Whether a CPU may round activations to bf16 or 8 bits, where its instructions multiply those faster.
enum class Precision : std::uint8_t { f32, fastest };

// An f32 KV cache is how a user asks for f32 throughout.
constexpr Precision precision_for(Dtype kv) {
  return kv == Dtype::f32 ? Precision::f32 : Precision::fastest;
}

// Vectorised for the best instruction set that this CPU has; without AVX2 or NEON, the reference. `threads`
// counts the calling thread.
std::unique_ptr<Device> make_cpu_device(int threads, Precision precision);

// The reference for every kernel: scalar code, on one thread.
std::unique_ptr<Device> make_reference_device();

}  // namespace baton::kernels
