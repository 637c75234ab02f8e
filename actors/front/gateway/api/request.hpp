// Turns the body of a completion request into validated questions, which the cluster can trust.
#pragma once

#include <string_view>

#include "actors/front/gateway/api/fields.hpp"
#include "actors/front/gateway/api/prompt.hpp"

namespace baton::http {

// Parses, validates, renders and tokenizes. Throws ApiError. If the cluster would refuse the request, that
// refusal is thrown before the costly steps.
CompletionRequest read_request(Api api, std::string_view body, const Reading& reading);

// An upper bound on the memory that it takes to read this body on any route, with the body itself.
std::size_t bytes_to_read(std::string_view body, const ServedModel& served);

// Parses any route's body, and checks the limits on JSON and that the body names the served model.
Json read_body(std::string_view body, const ServedModel& served);

// The parts of read_request() for each API.
CompletionRequest read_chat_request(const Fields& body, const PromptReader& prompts);
CompletionRequest read_completions_request(const Fields& body, const PromptReader& prompts);
CompletionRequest read_generate_request(const Fields& body, const PromptReader& prompts);

// Throws if the config's preferred_sampling_params would make /generate refuse a simple request.
void check_preferred_sampling(const LoadedModel& model);

}  // namespace baton::http
