// Runs a request to /tokenize, /detokenize or count_tokens on the gateway's workers, and sends the response.
#pragma once

#include <memory>
#include <string>

#include "actors/front/gateway/api/prompt.hpp"

namespace baton::http {

// Takes a request's body and returns the response's, or throws ApiError.
using Convert = std::string (*)(std::string_view body, const Reading& reading);

// `on_refusal` hears of an error before the client does.
std::shared_ptr<Exchange> start_conversion(Convert convert, const Services& services, Request request,
                                           Channel& channel, std::function<void(const ApiError&)> on_refusal);

}  // namespace baton::http
