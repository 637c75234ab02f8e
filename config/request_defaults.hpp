// The JSON objects of [model] that fill in what a request leaves out. Each reader throws ConfigError.
//
// Whether their values suit the model is checked when the front starts.
#pragma once

#include <string>

#include "config/value.hpp"

namespace baton::config {

std::string chat_template_kwargs_of(const Value& value);
std::string preferred_sampling_params_of(const Value& value);

}  // namespace baton::config
