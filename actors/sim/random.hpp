// The simulator's only source of chance. It is SplitMix64, since the standard's distributions differ from one
// library to the next.
#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <vector>

namespace baton::sim {

constexpr std::uint64_t mix(std::uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(mix(seed)) {}

  std::uint64_t next() { return mix(state_ += 0x9e3779b97f4a7c15); }
  bool one_in(int cases) { return next() % cases == 0; }

  // Both ends can come up.
  int between(int least, int most) { return least + static_cast<int>(next() % (most - least + 1)); }
  std::chrono::microseconds between(std::chrono::microseconds least, std::chrono::microseconds most) {
    return least + std::chrono::microseconds(next() % ((most - least).count() + 1));
  }

  template <class Choice>
  Choice pick(std::initializer_list<Choice> choices) {
    return choices.begin()[next() % choices.size()];
  }

  template <class Choice>
  Choice pick(const std::vector<Choice>& choices) {
    return choices[next() % choices.size()];
  }

 private:
  std::uint64_t state_;
};

}  // namespace baton::sim
