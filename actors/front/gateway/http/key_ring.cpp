#include "actors/front/gateway/http/key_ring.hpp"

#include <openssl/sha.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cassert>
#include <cstdint>

namespace baton::http {
namespace {

using KeyDigest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

KeyDigest digest_of_key(std::string_view key) {
  KeyDigest digest;
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), digest.data());
  return digest;
}

struct KeyDigests {
  std::size_t count;
  std::array<KeyDigest, KeyRing::capacity> digests;

  void assign(const std::vector<std::string>& keys) {
    assert(keys.size() <= digests.size());
    std::ranges::transform(keys, digests.begin(), digest_of_key);
    count = keys.size();
  }

  KeyRing::Match match(const KeyDigest& digest) const {
    if (count == 0) return KeyRing::Match::no_keys;
    const bool is_listed = std::count(digests.begin(), digests.begin() + count, digest) > 0;
    return is_listed ? KeyRing::Match::right_key : KeyRing::Match::wrong_key;
  }
};

}  // namespace

// The writer fills the half that is not in force and then advances `version`, so it never waits for a reader.
struct KeyRing::Shared {
  struct Half {
    KeyDigests client;
    KeyDigests admin;
  };

  std::atomic<std::uint64_t> version;
  std::array<Half, 2> halves;
};

KeyRing::KeyRing(const std::vector<std::string>& client, const std::vector<std::string>& admin)
    : descriptor_(memfd_create("baton-keys", MFD_CLOEXEC)),
      memory_(kernels::map_for_writing(descriptor_, sizeof(Shared))) {
  replace(client, admin);
}

KeyRing::KeyRing(int descriptor)
    : descriptor_(descriptor), memory_(kernels::map_for_reading(descriptor, sizeof(Shared))) {}

void KeyRing::replace(const std::vector<std::string>& client, const std::vector<std::string>& admin) {
  Shared::Half& next = shared().halves[(shared().version + 1) % 2];
  next.client.assign(client);
  next.admin.assign(admin);
  ++shared().version;
}

KeyRing::Matches KeyRing::match(std::string_view key) const {
  const KeyDigest digest = digest_of_key(key);
  for (;;) {
    const std::uint64_t version = shared().version;
    const Shared::Half& half = shared().halves[version % 2];
    const Matches matches{.client = half.client.match(digest), .admin = half.admin.match(digest)};
    if (shared().version == version) return matches;  // Otherwise the writer may have begun on this half.
  }
}

KeyRing::Shared& KeyRing::shared() const {
  return *reinterpret_cast<Shared*>(memory_.get());
}

}  // namespace baton::http
