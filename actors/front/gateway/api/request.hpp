// From the body of a completion request to questions that the cluster can trust.
#pragma once

#include <string_view>

#include "actors/front/gateway/api/fields.hpp"
#include "actors/front/gateway/api/loaded_model.hpp"
#include "actors/front/gateway/api/question.hpp"

namespace baton::http {

// Parses, validates, renders and tokenizes. Throws ApiError, which is the cluster's refusal if that is
// certain before the costly steps.
CompletionRequest read_request(Api api, std::string_view body, const LoadedModel& model,
                               const Cluster& cluster);

// Any route's body, within the limits on JSON, and for the model that is served.
Json read_body(std::string_view body, const ServedModel& served);

// The parts of read_request() for each API.
CompletionRequest read_chat_request(const Fields& body, const LoadedModel& model);
CompletionRequest read_completions_request(const Fields& body, const LoadedModel& model);
CompletionRequest read_generate_request(const Fields& body, const LoadedModel& model);

// Throws if the config's sampling_params would make /generate refuse a plain request.
void check_preferred_sampling(const LoadedModel& model);

}  // namespace baton::http
