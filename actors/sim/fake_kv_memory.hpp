// The KV transfer worker's memory in the simulator. It copies the toy model's cells, and checks that each
// copy touches only the pages that it may, and carries no NaN.
#pragma once

#include <vector>

#include "actors/rank/executor/kv_memory.hpp"
#include "actors/sim/hardware.hpp"
#include "actors/sim/pool.hpp"

namespace baton::sim {

class FakeKvMemory final : public KvMemory {
 public:
  FakeKvMemory(Hardware& hardware, const Process& process, Pool& pool, model::Shard shard)
      : hardware_(hardware),
        process_(process),
        pool_(pool),
        shard_(shard),
        layout_(hardware.model.layout()) {}

  const model::CacheLayout& layout() const override { return layout_; }

  // The layout declares rows far larger than a cell, so the cells fill only the start of a buffer.
  void gather(const msg::KvHeader& header, std::span<const model::KvPart> parts,
              std::span<const std::int32_t> pages, std::span<std::byte> buffer) override;
  void scatter(const msg::KvHeader& header, std::span<const model::KvPart> parts,
               std::span<const std::int32_t> pages, std::span<const std::byte> buffer) override;

  void save(std::int32_t page, bool is_state, int slot) override;
  void load(std::int32_t page, bool is_state, int slot) override;

  void copy_to_device(std::span<const std::byte> host, std::span<std::byte> device) override;
  void copy_from_device(std::span<std::byte> device, std::span<std::byte> host) override;

 private:
  // The indices in a page of the cells of these parts.
  std::vector<int> cells_of(std::span<const model::KvPart> parts) const;

  Hardware& hardware_;
  const Process& process_;
  Pool& pool_;
  model::Shard shard_;
  model::CacheLayout layout_;
};

}  // namespace baton::sim
