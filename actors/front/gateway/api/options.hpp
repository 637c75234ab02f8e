// Reads the request fields that say how to sample an answer and where it ends, which the APIs have in
// common.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "actors/front/gateway/api/loaded_model.hpp"
#include "actors/front/gateway/api/question.hpp"
#include "actors/front/gateway/http/fields.hpp"

namespace baton::http {

inline constexpr std::size_t max_answers = 1024;  // For one request.

// All these functions throw ApiError. `sampling` is the body itself, except in /generate, where it is
// sampling_params.
Options read_options(Api api, const Fields& body, const Fields& sampling, const LoadedModel& model);
int read_priority(const Fields& body);
// The most tokens that a chat's reply may reason for.
std::optional<int> read_reasoning_budget(const Fields& body);
// Reads the value of `rid`, or one item of a list of them.
std::string read_id(const Json* id);

void ask_for_logprobs(Options& options, int top, const ServedModel& served);
// Sets up the grammar that constrains the answers to `expectation`, if one is needed.
void constrain(Options& options, const model::Expectation& expectation, const LoadedModel& model);

// How long an answer may be.
struct Length {
  std::string field;
  std::optional<int> asked;
  std::optional<int> usual;  // The default, if the client did not ask. With neither value, all that fits.
};

int fit_answer(const Length& length, const Question& question, const ServedModel& served);

}  // namespace baton::http
