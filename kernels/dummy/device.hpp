// A device that computes nothing, so that what is left to measure is the cost of baton itself.
#pragma once

#include <chrono>
#include <memory>

#include "kernels/device.hpp"

namespace baton::kernels {

// How long a step takes: a fixed time, plus a time for each token that grows with the token's position.
struct DummyCost {
  std::chrono::duration<double> step{};
  std::chrono::duration<double> token{};
  std::chrono::duration<double> position{};  // For each token, times its position.
};

// The device picks each token at random, from its request's seed and position. Its memory and its copies are
// real. As on a GPU, steps wait in a queue and take their time there, while the CPU is free.
std::unique_ptr<Device> make_dummy_device(DummyCost cost = {});

}  // namespace baton::kernels
