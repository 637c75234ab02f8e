// The API keys in force, as SHA-256 digests in shared memory. The node replaces them and its front reads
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
  // What one kind of key, the clients' or the admins', says of a request.
  enum class Match { no_keys, wrong_key, right_key };
  struct Matches {
    Match client;
    Match admin;
  };

  // Of each kind: a full key file, and the key in the config.
  static constexpr std::size_t capacity = 1025;

  KeyRing(const std::vector<std::string>& client, const std::vector<std::string>& admin);
  // The ring that another process made. The descriptor stays open until the process ends.
  explicit KeyRing(int descriptor);

  int descriptor() const { return descriptor_; }

  // From one thread of one process.
  void replace(const std::vector<std::string>& client, const std::vector<std::string>& admin);

  // The time that it takes says nothing of how much of a key was right.
  Matches match(std::string_view key) const;

 private:
  struct Shared;
  Shared& shared() const;

  int descriptor_;
  kernels::Mapping memory_;
};

}  // namespace baton::http
