#include "model/text/tokenizer/generation_defaults.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "model/text/model_folder.hpp"
#include "model/text/tokenizer/end_tokens.hpp"

namespace baton::model {
namespace {

using nlohmann::json;
using std::filesystem::path;

// An option of transformers' generate() that we lack, and the number, if any, at which it does nothing.
struct UnappliedKey {
  const char* name;
  double neutral = 0;
};

constexpr auto unapplied_keys = std::to_array<UnappliedKey>({
    {"bad_words_ids"},
    {"begin_suppress_tokens"},
    {"dola_layers"},
    {"epsilon_cutoff"},
    {"eta_cutoff"},
    {"exponential_decay_length_penalty"},
    {"force_words_ids"},
    {"forced_bos_token_id", -1},
    {"forced_eos_token_id", -1},
    {"frequency_penalty"},
    {"guidance_scale", 1},
    {"min_length"},
    {"min_new_tokens"},
    {"no_repeat_ngram_size"},
    {"num_beams", 1},
    {"penalty_alpha"},
    {"presence_penalty"},
    {"sequence_bias"},
    {"stop_strings"},
    {"suppress_tokens"},
    {"top_h"},
    {"typical_p", 1},
    {"watermarking_config"},
});

std::vector<std::string> find_ignored_keys(const json& config) {
  std::vector<std::string> names;
  for (const UnappliedKey& key : unapplied_keys) {
    const json& value = member(config, key.name);
    const bool is_neutral = value.is_number() ? value.get<double>() == key.neutral : value.empty();
    if (!is_neutral) names.emplace_back(key.name);
  }
  return names;
}

[[noreturn]] void refuse(const path& file, std::string_view key, std::string_view expected) {
  throw std::runtime_error(fmt::format("{}: {} must be {}", file.string(), key, expected));
}

bool is_number_between(const json& value, double lowest, double highest) {
  return value.is_number() && value.get<double>() >= lowest && value.get<double>() <= highest;
}

bool is_count(const json& value) {
  return value.is_number_integer() && is_number_between(value, 0, std::numeric_limits<Token>::max());
}

Sampling read_sampling(const json& config, const path& file) {
  Sampling sampling;
  if (const json& value = member(config, "temperature"); !value.is_null()) {
    if (!is_number_between(value, 0, std::numeric_limits<float>::max())) {
      refuse(file, "temperature", "a number, 0 or more");
    }
    sampling.temperature = value.get<float>();
  }
  if (const json& value = member(config, "top_p"); !value.is_null()) {
    if (!is_number_between(value, 0, 1)) refuse(file, "top_p", "a number from 0 to 1");
    sampling.top_p = value.get<float>();
  }
  // Files written for vLLM say -1 for "every token".
  if (const json& value = member(config, "top_k"); !value.is_null() && value != -1) {
    if (!is_count(value)) refuse(file, "top_k", "a whole number, 0 or more");
    sampling.top_k = value.get<int>();
  }
  if (const json& value = member(config, "min_p"); !value.is_null()) {
    if (!is_number_between(value, 0, 1)) refuse(file, "min_p", "a number from 0 to 1");
    sampling.min_p = value.get<float>();
  }
  if (const json& value = member(config, "do_sample"); !value.is_null()) {
    if (!value.is_boolean()) refuse(file, "do_sample", "true or false");
    if (!value.get<bool>()) sampling.temperature = 0;
  }
  return sampling;
}

bool states_sampling(const json& config) {
  return std::ranges::any_of(std::array{"do_sample", "temperature", "top_p", "top_k", "min_p"},
                             [&](const char* key) { return !member(config, key).is_null(); });
}

float read_repetition_penalty(const json& config, const path& file) {
  const json& value = member(config, "repetition_penalty");
  if (value.is_null()) return 1;
  if (!is_number_between(value, std::numeric_limits<float>::min(), std::numeric_limits<float>::max())) {
    refuse(file, "repetition_penalty", "a number above 0");
  }
  return value.get<float>();
}

}  // namespace

GenerationDefaults read_generation_defaults(const path& folder, const Tokenizer& tokenizer) {
  const path generation_file = folder / "generation_config.json";
  const json config = read_optional_json_object(generation_file);

  const json& temperature = member(config, "temperature");
  return {.sampling = read_sampling(config, generation_file),
          .repetition_penalty = read_repetition_penalty(config, generation_file),
          .stated_temperature = temperature.is_null() ? 1 : temperature.get<float>(),
          .states_sampling = states_sampling(config),
          .end_tokens = read_end_tokens(folder, tokenizer),
          .ignored_keys = find_ignored_keys(config)};
}

}  // namespace baton::model
