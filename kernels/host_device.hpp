// The base of the CPU and reference devices: their memory is host memory, and each call is complete on
// return. They also share lookups, copies and the operations with little arithmetic (kernels/cpu/scalar).
#pragma once

#include <atomic>
#include <vector>

#include "kernels/device.hpp"

namespace baton::kernels {

class HostDevice : public Device {
 public:
  Dtype operand_dtype(Dtype) const override { return Dtype::f32; }
  bool sums_slices() const override { return true; }
  int query_block_tokens() const override { return cpu_query_block_tokens; }
  void adopt_thread() override {}
  Buffer allocate(std::size_t bytes) override;
  Buffer allocate_staging(std::size_t bytes) override { return allocate(bytes); }
  Matrix place(const Matrix& host) override { return host; }
  const float* place(std::span<const float> host) override { return host.data(); }
  void upload(std::span<const std::byte> host, void* target) override;
  void download(const void* source, std::span<std::byte> host) override;
  std::uint64_t fence() override { return ++fences_; }
  bool has_passed(std::uint64_t) override { return true; }
  void synchronize() override {}
  std::uint64_t progress() const override { return fences_; }
  void replay(int, const std::function<void()>& work) override { work(); }
  void gather(std::span<const std::span<std::byte>> pieces, std::span<std::byte> whole) override;
  void scatter(std::span<const std::byte> whole, std::span<const std::span<std::byte>> pieces) override;
  void embed(const Embed& op) override;
  void copy_rows(const CopyRows& op) override;
  void process_logits(const ProcessLogits& op) override;
  void mark_overflows(const MarkOverflows& op) override;
  void advance_window(const AdvanceWindow& op) override;
  void grouped_gemm(const GroupedGemm& op) override;

 protected:
  // Calls `body` for each token, in any order and perhaps in parallel.
  virtual void share_out(int tokens, const std::function<void(int token)>& body) = 0;

 private:
  std::vector<Gemm> gemms_;
  std::atomic<std::uint64_t> fences_ = 0;
};

}  // namespace baton::kernels
