// A model's default sampling parameters, from generation_config.json, and the tokens that end its answers.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "model/sampling/token.hpp"
#include "model/text/tokenizer/tokenizer.hpp"

namespace baton::model {

struct GenerationDefaults {
  Sampling sampling;
  float repetition_penalty = 1;
  float stated_temperature = 1;   // As the file has it, even where do_sample is false.
  bool states_sampling = false;   // Whether the file says how to sample, even if that is as by default.
  std::vector<Token> end_tokens;  // Ascending, each once.
  // Keys of generation_config.json that would change the output and that we do not apply.
  std::vector<std::string> ignored_keys;
};

// Sampling comes from generation_config.json, which is optional. end_tokens.hpp says where the end tokens
// come from.
GenerationDefaults read_generation_defaults(const std::filesystem::path& folder, const Tokenizer& tokenizer);

}  // namespace baton::model
