// Chooses the requests whose answers are rechecked.
#pragma once

#include <optional>
#include <string>

#include "actors/hicache/page_hasher.hpp"

namespace baton::actors {

// The gaps between samples vary, since groups take turns, and a fixed gap could always fall on the same
// group.
class RecheckSampler {
 public:
  RecheckSampler(double share, std::string secret) : share_(share), secret_(std::move(secret)) {}

  // Call it for each request. If the request is sampled, returns the key for its fingerprints.
  std::optional<std::string> next() {
    owed_ += share_;
    if (owed_ < due_at_) return std::nullopt;
    owed_ -= 1;
    std::string key = sha256(secret_ + std::to_string(++samples_));
    due_at_ = 1 + (1 - share_) * (static_cast<unsigned char>(key.front()) / 256.0 - 0.5);
    return key;
  }

 private:
  double share_;
  std::string secret_;
  double owed_ = 0;  // The samples that the share calls for, less those that were taken.
  double due_at_ = 1;
  std::uint64_t samples_ = 0;
};

}  // namespace baton::actors
