// Retries a request to the hub after a transient failure, with the same pauses as huggingface_hub.
#pragma once

#include <chrono>
#include <iostream>
#include <string>
#include <thread>

#include "model/hub/client.hpp"

namespace baton::model {

// The hub counts requests in windows of five minutes. A start is not held up for much longer than that.
inline constexpr std::chrono::seconds longest_hub_wait(600);

template <typename Request>
auto with_retries(const Request& request) {
  for (const int usual_pause : {1, 2, 4, 8, 8}) {
    try {
      return request();
    } catch (const TransientHubError& error) {
      const std::chrono::seconds pause = error.retry_after.value_or(std::chrono::seconds(usual_pause));
      const std::string seconds = std::to_string(pause.count()) + " s";
      if (pause > longest_hub_wait)
        throw std::runtime_error(std::string(error.what()) + ", and asks for a wait of " + seconds);
      std::cerr << "Trying again in " + seconds + ": " + error.what() + "\n";
      std::this_thread::sleep_for(pause);
    }
  }
  return request();
}

}  // namespace baton::model
