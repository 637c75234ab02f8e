// Random numbers with no state, so that a prompt is the same whenever and however often it is made.
#pragma once

#include <cstdint>

namespace baton::bench {

// Output number `index` of the SplitMix64 generator that starts at `key`.
inline std::uint64_t scramble(std::uint64_t key, std::uint64_t index) {
  std::uint64_t bits = key + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace baton::bench
