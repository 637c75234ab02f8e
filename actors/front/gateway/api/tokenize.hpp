// SGLang's /tokenize and /detokenize. Each takes a body and returns the response's, or throws ApiError.
#pragma once

#include <string>
#include <string_view>

#include "actors/front/gateway/api/loaded_model.hpp"

namespace baton::http {

std::string tokenize(std::string_view body, const LoadedModel& model);
std::string detokenize(std::string_view body, const LoadedModel& model);

}  // namespace baton::http
