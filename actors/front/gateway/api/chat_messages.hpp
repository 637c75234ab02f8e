// Reads a chat's messages into the form that chat templates expect.
#pragma once

#include "actors/front/gateway/api/loaded_model.hpp"
#include "actors/front/gateway/http/fields.hpp"

namespace baton::http {

// Each message gets a role, and its content as one string. Fields that we do not know are passed to the
// template, as in transformers. The model must have a template. Throws ApiError.
Json read_messages(const Fields& body, const LoadedModel& model);

}  // namespace baton::http
