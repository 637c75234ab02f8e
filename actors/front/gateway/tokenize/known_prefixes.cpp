#include "actors/front/gateway/tokenize/known_prefixes.hpp"

#include <xxhash.h>

#include <random>

namespace baton::http {
namespace {

// 4 MiB, which covers about a gigabyte of text.
constexpr std::size_t table_marks = 1 << 19;

std::uint64_t seeded_hash(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::uint64_t random_secret() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

}  // namespace

KnownPrefixes::KnownPrefixes() : secret_(random_secret()), table_(table_marks) {}

KnownPrefixes::Marks KnownPrefixes::marks_of(std::string_view text, std::string_view salt) const {
  Marks marks;
  for (std::uint64_t mark = seeded_hash(salt, secret_); text.size() >= block_bytes;
       text.remove_prefix(block_bytes)) {
    mark = seeded_hash(text.substr(0, block_bytes), mark);
    marks.push_back(mark);
  }
  return marks;
}

std::size_t KnownPrefixes::known_blocks(const Marks& marks) const {
  std::size_t blocks = marks.size();
  while (blocks > 0 && table_[marks[blocks - 1] % table_marks] != marks[blocks - 1]) --blocks;
  return blocks;
}

void KnownPrefixes::add(std::span<const std::uint64_t> marks) {
  for (const std::uint64_t mark : marks) table_[mark % table_marks] = mark;
}

void KnownPrefixes::remove(std::span<const std::uint64_t> marks) {
  for (std::uint64_t mark : marks) table_[mark % table_marks].compare_exchange_strong(mark, 0);
}

std::uint64_t KnownPrefixes::fingerprint(std::string_view bytes) const {
  return seeded_hash(bytes, secret_) | 1U;
}

}  // namespace baton::http
