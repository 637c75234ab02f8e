// Turns the body of a completion request into validated questions, which the cluster can trust.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "actors/front/gateway/api/prompt.hpp"
#include "actors/front/gateway/http/fields.hpp"

namespace baton::http {

// The items of the stored responses that a request to /v1/responses refers to, as JSON lists.
struct Recalled {
  Json conversation = Json::array();
  Json outputs = Json::array();
};

// Translates, validates, renders and tokenizes. Throws ApiError. If the cluster would refuse the request,
// that refusal is thrown before the costly steps.
CompletionRequest read_request(Api api, Json body, const Recalled& recalled, const Reading& reading);

// Text is copied by the parser, into the chat's messages, into the template's values, and into the prompt.
inline constexpr std::size_t copies_of_text = 10;

// An upper bound on the memory that it takes to read this body on any route, with the body itself.
std::size_t bytes_to_read(std::string_view body, const ServedModel& served);

// Parses any route's body, and checks the limits on JSON and that the body names the served model.
Json read_body(std::string_view body, const ServedModel& served, Api api = Api::chat);
// Parses the text of stored items into a list.
Json read_stored_items(std::string_view items, const ServedModel& served);

// The parts of read_request() for each API.
CompletionRequest read_chat_request(Api api, const Fields& body, const PromptReader& prompts);
CompletionRequest read_completions_request(const Fields& body, const PromptReader& prompts);
CompletionRequest read_generate_request(const Fields& body, const PromptReader& prompts);

// Throws if the config's preferred_sampling_params would make /generate refuse a simple request.
void check_preferred_sampling(const LoadedModel& model);

}  // namespace baton::http
