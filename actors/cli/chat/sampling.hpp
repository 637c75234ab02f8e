// How `baton chat` samples: as its user says, or else as the model recommends, or else with care.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

namespace baton::chat {

// What the user has asked for.
struct Sampling {
  std::optional<double> temperature;
  std::optional<double> top_p;
  std::optional<std::int64_t> seed;
  std::optional<int> max_tokens;
};

// The fields for each request to the server at `url`, as a JSON object. It may ask the server about its
// model.
nlohmann::json sampling_fields(const std::string& url, const Sampling& asked);

}  // namespace baton::chat
