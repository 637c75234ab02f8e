// The fields that say how to draw an answer and where it ends, which the three APIs have in common.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "actors/front/gateway/api/fields.hpp"
#include "actors/front/gateway/api/loaded_model.hpp"
#include "actors/front/gateway/api/question.hpp"

namespace baton::http {

inline constexpr std::size_t max_answers = 1024;  // Of one request.

// All throw ApiError. `sampling` is the body itself, except in /generate.
Options read_options(Api api, const Fields& body, const Fields& sampling, const LoadedModel& model);
int read_priority(const Fields& body);
// The value of `rid`, or of an item of it.
std::string read_id(const Json* id);

void ask_for_logprobs(Options& options, int top, const ServedModel& served);
// Holds the answers to what is expected of them, if that takes a grammar.
void constrain(Options& options, const model::Expectation& expectation, const LoadedModel& model);

// How long an answer may be.
struct Length {
  std::string field;
  std::optional<int> asked;
  std::optional<int> usual;  // Where the client did not ask. With neither, all that fits.
};

int fit_answer(const Length& length, const Question& question, const ServedModel& served);

}  // namespace baton::http
