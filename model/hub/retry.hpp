// Tries a request to the hub again after a failure that may pass.
#pragma once

#include <chrono>
#include <thread>

#include "model/hub/client.hpp"

namespace baton::model {

template <typename Request>
auto with_retries(const Request& request) {
  using namespace std::chrono_literals;
  for (const std::chrono::milliseconds pause : {200ms, 1000ms}) {
    try {
      return request();
    } catch (const TransientHubError&) {
      std::this_thread::sleep_for(pause);
    }
  }
  return request();
}

}  // namespace baton::model
