#include "actors/front/gateway/tokenize/known_prefixes.hpp"

#include <xxhash.h>

#include <cstring>
#include <random>
#include <string>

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

// Within a JSON string a quote is escaped, so a quoted word is a key or a whole value.
std::string_view from_key(std::string_view body, std::string_view quoted_key) {
  const void* found = memmem(body.data(), body.size(), quoted_key.data(), quoted_key.size());
  return found == nullptr ? std::string_view() : body.substr(static_cast<const char*>(found) - body.data());
}

// The key with its value, if that is a string.
std::string_view member_of(std::string_view body, std::string_view quoted_key) {
  constexpr std::size_t longest = 8 << 10;
  const std::string_view rest = from_key(body, quoted_key).substr(0, longest);
  std::size_t end = rest.find_first_not_of(" \t\r\n:", quoted_key.size());
  if (end == std::string_view::npos || rest[end] != '"') return {};
  for (++end; end < rest.size() && rest[end] != '"'; ++end) end += rest[end] == '\\' ? 1 : 0;
  return rest.substr(0, end);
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

KnownPrefixes::Marks KnownPrefixes::marks_of_body(std::string_view body, std::string salt) const {
  salt += member_of(body, R"("cache_salt")");
  salt += member_of(body, R"("extra_key")");
  const std::string_view start = body.substr(0, 256 << 10);
  std::size_t prompt_at = start.size();
  for (const std::string_view key : {R"("messages")", R"("prompt")", R"("text")", R"("input_ids")"})
    prompt_at -= from_key(start.substr(0, prompt_at), key).size();
  return marks_of(body.substr(prompt_at == start.size() ? 0 : prompt_at), salt);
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
