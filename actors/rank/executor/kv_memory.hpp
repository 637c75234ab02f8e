// All the memory that the KV transfer worker copies between: a rank's KV pool, its host tier, and the link's
// buffers. A rank has the real ones (device_kv_memory.hpp), and the simulator has fakes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "messages/rank.pb.h"
#include "model/cache/handoff.hpp"

namespace baton::actors {

// Every copy is complete when its call returns.
class KvMemory {
 public:
  virtual ~KvMemory() = default;

  virtual const model::CacheLayout& layout() const = 0;

  // Copy the tokens that the header names between their pages and a buffer, as model::KvCache does.
  virtual void gather(const msg::KvHeader& header, std::span<const model::KvPart> parts,
                      std::span<const std::int32_t> pages, std::span<std::byte> buffer) = 0;
  virtual void scatter(const msg::KvHeader& header, std::span<const model::KvPart> parts,
                       std::span<const std::int32_t> pages, std::span<const std::byte> buffer) = 0;

  // Copy this rank's share of a page to and from a slot of the host tier.
  virtual void save(std::int32_t page, bool is_state, int slot) = 0;
  virtual void load(std::int32_t page, bool is_state, int slot) = 0;

  // For the headers of buffers in device memory, which the CPU cannot touch.
  virtual void copy_to_device(std::span<const std::byte> host, std::span<std::byte> device) = 0;
  virtual void copy_from_device(std::span<std::byte> device, std::span<std::byte> host) = 0;
};

}  // namespace baton::actors
