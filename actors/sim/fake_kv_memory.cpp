#include "actors/sim/fake_kv_memory.hpp"

#include <algorithm>
#include <cstring>

#include "actors/sim/promise.hpp"

namespace baton::sim {

void FakeKvMemory::gather(const msg::KvHeader& header, std::span<const model::KvPart> parts,
                          std::span<const std::int32_t> pages, std::span<std::byte> buffer) {
  const std::vector<int> indices = cells_of(parts);
  for (const int page : pages) {
    const std::span<const Cell> cells = pool_.read(page, header.attempt());
    for (const int index : indices) {
      demand(cells[index] != ToyModel::nan, "{} handed off a NaN", process_.id.name());
      std::memcpy(buffer.data(), &cells[index], sizeof(Cell));
      buffer = buffer.subspan(sizeof(Cell));
    }
  }
}

void FakeKvMemory::scatter(const msg::KvHeader& header, std::span<const model::KvPart> parts,
                           std::span<const std::int32_t> pages, std::span<const std::byte> buffer) {
  const std::vector<int> indices = cells_of(parts);
  for (const int page : pages) {
    const std::span<Cell> cells = pool_.write(page, header.attempt());
    for (const int index : indices) {
      std::memcpy(&cells[index], buffer.data(), sizeof(Cell));
      buffer = buffer.subspan(sizeof(Cell));
    }
  }
}

// A slot holds the whole model's page, so it is like the page of a group with one rank.
void FakeKvMemory::save(std::int32_t page, bool is_state, int slot) {
  const std::span<const Cell> cells = pool_.borrow(page, Pool::Borrower::host_copy);
  pool_.demand_kind(page, is_state);
  demand(std::ranges::count(cells, ToyModel::nan) == 0, "{} saved a NaN to the host", process_.id.name());
  std::vector<Cell>& saved = hardware_.host_slot(process_.id, slot);
  for (const int index : cells_of(model::handoff_parts(layout_, shard_, {}, is_state)))
    saved[index] = cells[index];
}

void FakeKvMemory::load(std::int32_t page, bool is_state, int slot) {
  const std::span<Cell> cells = pool_.borrow(page, Pool::Borrower::host_copy);
  pool_.note_kind(page, is_state);
  const std::vector<Cell>& saved = hardware_.host_slot(process_.id, slot);
  for (const int index : cells_of(model::handoff_parts(layout_, {}, shard_, is_state)))
    cells[index] = saved[index];
}

void FakeKvMemory::copy_to_device(std::span<const std::byte> host, std::span<std::byte> device) {
  std::ranges::copy(host, device.begin());
}

void FakeKvMemory::copy_from_device(std::span<std::byte> device, std::span<std::byte> host) {
  std::ranges::copy(device, host.begin());
}

std::vector<int> FakeKvMemory::cells_of(std::span<const model::KvPart> parts) const {
  std::vector<int> indices;
  for (const model::KvPart& part : parts) {
    for (int token = 0; token < ToyModel::page_tokens; ++token) {
      for (int head = part.first_head; head < part.first_head + part.heads; ++head) {
        indices.push_back(hardware_.model.index_of(token, head));
      }
    }
  }
  return indices;
}

}  // namespace baton::sim
