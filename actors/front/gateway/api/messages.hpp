// A chat's messages, in the form that chat templates expect.
#pragma once

#include "actors/front/gateway/api/fields.hpp"
#include "actors/front/gateway/api/loaded_model.hpp"

namespace baton::http {

// Each has a role and, as one string, its content. Fields that we do not know reach the template, as they do
// in transformers. The model must have a template. Throws ApiError.
Json read_messages(const Fields& body, const LoadedModel& model);

}  // namespace baton::http
