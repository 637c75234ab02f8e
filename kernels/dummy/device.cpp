#include "kernels/dummy/device.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <thread>
#include <utility>

#include "kernels/host_device.hpp"

namespace baton::kernels {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t memory_page_bytes = 4096;

// Memory that was never written maps to one page of zeros, which would be much faster to copy than real KV.
void touch(std::span<std::byte> piece) {
  for (std::size_t offset = 0; offset < piece.size(); offset += memory_page_bytes) piece[offset] = {};
}

class DummyDevice final : public HostDevice {
 public:
  explicit DummyDevice(DummyCost cost) : cost_(cost) {}

  std::string numerics_id() const override { return "dummy"; }

  // Every model makes its RoPE tables before it embeds, and they hold the positions of the step's tokens.
  void make_rope_table(const RopeTable& op) override {
    const double positions = std::accumulate(op.positions, op.positions + op.tokens, 0.0);
    token_time_ = op.tokens * cost_.token + positions * cost_.position;
  }

  // A step goes from its first embedding to the download of its tokens.
  void embed(const Embed&) override {
    if (std::exchange(is_in_step_, true)) return;
    busy_until_ =
        std::max(busy_until_, Clock::now()) + std::chrono::round<Clock::duration>(cost_.step + token_time_);
    queue_.push_back({.first_fence = progress() + 1, .ends_at = busy_until_});
  }

  void download(const void* source, std::span<std::byte> host) override {
    is_in_step_ = false;
    HostDevice::download(source, host);
  }

  bool has_passed(std::uint64_t fence) override {
    while (!queue_.empty() && queue_.front().ends_at <= Clock::now()) queue_.pop_front();
    return queue_.empty() || fence < queue_.front().first_fence;
  }

  void synchronize() override { std::this_thread::sleep_until(busy_until_); }

  void gather(std::span<const std::span<std::byte>> pieces, std::span<std::byte> whole) override {
    for (const std::span<std::byte> piece : pieces) touch(piece);
    HostDevice::gather(pieces, whole);
  }

  void sample(const Sample& op) override {
    for (int row = 0; row < op.logits.rows; ++row) {
      const SampleRequest& request = op.requests[row];
      const auto sampled = static_cast<int>(request.uniform * op.vocab_size);
      SampleResult& result = op.results[row];
      result.chosen = {request.given_token < 0 ? sampled : request.given_token};
      for (int index = 0; index < request.top_tokens; ++index) result.top[index] = {index};
    }
  }

  void copy_rows(const CopyRows&) override {}
  void add_norm(const AddNorm&) override {}
  void gemm(std::span<const Gemm>) override {}
  void rope_and_store(const RopeAndStore&) override {}
  void gqa(const Gqa&) override {}
  void activate(const Activate&) override {}
  void short_conv(const ShortConv&) override {}
  void delta_rule(const DeltaRule&) override {}
  void moe(const Moe&) override {}
  void indexer_top_k(const IndexerTopK&) override {}
  void mla(const Mla&) override {}
  void route(const Route&) override {}
  void rope_heads(const RopeHeads&) override {}
  void store_rows(const StoreRows&) override {}
  void store_keys(const StoreKeys&) override {}
  void compress(const Compress&) override {}
  void merge_hc_streams(const MergeHcStreams&) override {}
  void update_hc_streams(const UpdateHcStreams&) override {}

 private:
  struct Step {
    std::uint64_t first_fence;
    Clock::time_point ends_at;
  };

  void share_out(int, const std::function<void(int)>&) override {}

  DummyCost cost_;
  std::chrono::duration<double> token_time_{};  // Of the step that is being queued.
  std::deque<Step> queue_;
  Clock::time_point busy_until_;
  bool is_in_step_ = false;
};

}  // namespace

std::unique_ptr<Device> make_dummy_device(DummyCost cost) {
  return std::make_unique<DummyDevice>(cost);
}

}  // namespace baton::kernels
