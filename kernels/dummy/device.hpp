// A device that computes nothing, so that what is left to measure is the cost of baton itself.
#pragma once

#include <chrono>
#include <memory>

#include "kernels/device.hpp"

namespace baton::kernels {

// The device picks each token at random, from its request's seed and position. Its memory and its copies are
// real. As on a GPU, steps wait in a queue and each takes `step_time` there, while the CPU is free.
std::unique_ptr<Device> make_dummy_device(std::chrono::milliseconds step_time = {});

}  // namespace baton::kernels
