// The API keys in force, as SHA-256 digests in shared memory. The node writes the digests and its front reads
// them, so a new key takes effect with no message, and a restarted front reads no key file.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/mapping.hpp"

namespace baton::http {

class KeyRing {
 public:
  // How a request's key compares with one kind of key: the clients' keys or the admins' keys.
  enum class Match { no_keys, wrong_key, right_key };
  struct Matches {
    Match client;
    Match admin;
  };

  // The most keys of each kind: a full key file, plus the key in the config.
  static constexpr std::size_t capacity = 1025;

  KeyRing(const std::vector<std::string>& client, const std::vector<std::string>& admin);
  // Opens the ring that another process made. The descriptor stays open until the process ends.
  explicit KeyRing(int descriptor);

  int descriptor() const { return descriptor_; }

  // Only one thread of one process may call this.
  void replace(const std::vector<std::string>& client, const std::vector<std::string>& admin);

  // The time that this takes does not reveal how much of a key was right.
  Matches match(std::string_view key) const;

 private:
  struct Shared;
  Shared& shared() const;

  int descriptor_;
  kernels::Mapping memory_;
};

}  // namespace baton::http
