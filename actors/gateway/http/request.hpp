// From the body of a completion request to a Generation that the cluster can trust.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "actors/gateway/http/cluster.hpp"
#include "actors/gateway/http/loaded_model.hpp"

namespace baton::http {

enum class Api : std::uint8_t { chat, completions };

// How the client wants its answer.
struct Delivery {
  bool stream = false;
  bool include_usage = false;
  bool logprobs = false;
  bool token_ids = false;
};

struct CompletionRequest {
  Generation generation;  // Not named yet.
  Delivery delivery;
  std::vector<std::string> stop;
};

// Parses, validates, renders and tokenizes. Throws ApiError, which is the cluster's refusal if that is
// certain before the costly steps.
CompletionRequest read_request(Api api, std::string_view body, const LoadedModel& model,
                               const Cluster& cluster);

}  // namespace baton::http
