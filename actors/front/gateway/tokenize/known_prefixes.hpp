// Remembers how recent prompts began, by hashes of their text. That tells cheaply, before a prompt is
// tokenized, how much of it may be in the prefix cache. It is only a hint: the admission queue knows.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace baton::http {

// Safe from any thread.
class KnownPrefixes {
 public:
  static constexpr std::size_t block_bytes = 2048;

  // One for each whole block of a text: a hash of all the text up to the block's end.
  using Marks = std::vector<std::uint64_t>;

  KnownPrefixes();

  // Texts with different salts have no mark in common.
  Marks marks_of(std::string_view text, std::string_view salt) const;
  // The same for a request's JSON, without parsing it: from the key of its prompt on, and with its cache
  // salt added to `salt`.
  Marks marks_of_body(std::string_view body, std::string salt) const;
  // The number of blocks up to the last one that is known.
  std::size_t known_blocks(const Marks& marks) const;

  void add(std::span<const std::uint64_t> marks);
  void remove(std::span<const std::uint64_t> marks);

  // A hash under this process's secret. Never 0.
  std::uint64_t fingerprint(std::string_view bytes) const;

 private:
  std::uint64_t secret_;
  // A mark has one place, and replaces whatever was there. So the table needs no lock and no order of
  // eviction.
  std::vector<std::atomic<std::uint64_t>> table_;
};

}  // namespace baton::http
