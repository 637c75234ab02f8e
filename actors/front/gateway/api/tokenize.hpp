// Serves SGLang's /tokenize and /detokenize. Each function takes the request's body and returns the
// response's body, or throws ApiError.
#pragma once

#include <string>
#include <string_view>

#include "actors/front/gateway/api/loaded_model.hpp"

namespace baton::http {

std::string tokenize(std::string_view body, const LoadedModel& model);
std::string detokenize(std::string_view body, const LoadedModel& model);

}  // namespace baton::http
