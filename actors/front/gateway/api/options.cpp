#include "actors/front/gateway/api/options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <map>
#include <nlohmann/json.hpp>

#include "actors/front/gateway/api/prompt.hpp"
#include "actors/front/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

constexpr int max_samples = 128;
constexpr float max_temperature = 100;
// A temperature or top_p below this is greedy. Dividing logits by less could overflow.
constexpr float greedy_below = 1e-5F;
constexpr float max_penalty = 2;
constexpr float max_openai_bias = 100;
constexpr float max_sglang_bias = 1e12F;  // SGLang itself has no limit.
// Each byte of output is matched against every stop string.
constexpr std::size_t max_stop_strings = 64;
constexpr std::size_t max_stop_tokens = 1024;
constexpr std::size_t max_stop_bytes = 1024;
constexpr std::size_t max_salt_bytes = 1024;
constexpr std::size_t max_id_bytes = 128;

// SGLang applies generation_config.json only to chats.
const model::GenerationDefaults& defaults_for(Api api, const LoadedModel& model) {
  static const model::GenerationDefaults neutral;
  return model.served.sglang_compatible && api != Api::chat ? neutral : model.defaults;
}

model::Sampling read_sampling(Api api, const Fields& fields, const LoadedModel& model) {
  model::Sampling sampling = defaults_for(api, model).sampling;
  sampling.temperature = fields.number("temperature", 0, max_temperature).value_or(sampling.temperature);
  sampling.top_p = fields.number("top_p", 0, 1).value_or(sampling.top_p);
  sampling.top_k = fields.integer("top_k", -1, INT_MAX).value_or(sampling.top_k);
  sampling.min_p = fields.number("min_p", 0, 1).value_or(sampling.min_p);
  if (sampling.top_k < 0 || sampling.top_k >= model.served.vocab_size) sampling.top_k = 0;
  if (sampling.temperature < greedy_below || sampling.top_p < greedy_below) return {.temperature = 0};
  return sampling;
}

std::vector<model::TokenBias> read_biases(const Fields& fields, const ServedModel& served) {
  const int vocab_size = served.vocab_size;
  const float max_bias = served.sglang_compatible ? max_sglang_bias : max_openai_bias;
  const Json* object = fields.find("logit_bias");
  if (object == nullptr) return {};
  const std::string path = fields.path_of("logit_bias");
  if (!object->is_object()) throw invalid_field(path, "must be an object from token ids to numbers");
  std::map<model::Token, float> biases;
  for (const auto& [key, value] : object->get_ref<const Json::object_t&>()) {
    model::Token token = -1;
    const char* end = std::from_chars(key.data(), key.data() + key.size(), token).ptr;
    if (end != key.data() + key.size() || token < 0 || token >= vocab_size) {
      throw invalid_field(path, fmt::format("must have token ids from 0 to {} as keys, but has '{}'",
                                            vocab_size - 1, excerpt(key)));
    }
    if (!value.is_number() || std::abs(value.get<double>()) > max_bias) {
      throw invalid_field(path, fmt::format("must have numbers from -{0} to {0} as values", max_bias));
    }
    biases[token] = value.get<float>();
  }
  std::vector<model::TokenBias> list;
  for (const auto& [token, bias] : biases) list.push_back({token, bias});
  return list;
}

model::LogitsOptions read_logits_options(Api api, const Fields& fields, const LoadedModel& model) {
  model::LogitsOptions logits_options;
  logits_options.repetition_penalty = fields.number("repetition_penalty", 0, max_penalty)
                                          .value_or(defaults_for(api, model).repetition_penalty);
  logits_options.repetition_counts_prompt = !model.served.sglang_compatible;
  if (logits_options.repetition_penalty < greedy_below) {
    throw invalid_field(fields.path_of("repetition_penalty"), "must be above 0; 1 turns it off");
  }
  logits_options.presence_penalty = fields.number("presence_penalty", -max_penalty, max_penalty).value_or(0);
  logits_options.frequency_penalty =
      fields.number("frequency_penalty", -max_penalty, max_penalty).value_or(0);
  logits_options.biases = read_biases(fields, model.served);
  logits_options.min_tokens =
      fields.integer(api == Api::generate ? "min_new_tokens" : "min_tokens", 0, INT_MAX).value_or(0);
  return logits_options;
}

std::optional<std::uint64_t> read_seed(const Fields& fields) {
  for (const char* field : {"seed", "sampling_seed"}) {
    const Json* seed = fields.find(field);
    if (seed == nullptr) continue;
    if (seed->is_number_integer()) return seed->get<std::uint64_t>();
    throw invalid_field(fields.path_of(field), "must be an integer of at most 64 bits");
  }
  return std::nullopt;
}

void make_ascending(std::vector<model::Token>& tokens) {
  std::ranges::sort(tokens);
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
}

std::vector<model::Token> read_end_tokens(const Fields& fields, const LoadedModel& model) {
  std::vector<model::Token> tokens;
  if (const Json* ids = fields.list("stop_token_ids", max_stop_tokens)) {
    tokens = read_token_ids(*ids, fields.path_of("stop_token_ids"), model.served);
  }
  if (!fields.boolean("ignore_eos").value_or(false)) {
    tokens.insert(tokens.end(), model.defaults.end_tokens.begin(), model.defaults.end_tokens.end());
  }
  make_ascending(tokens);
  return tokens;
}

std::vector<std::string> read_stop(const Fields& fields) {
  const Json* stop = fields.find("stop");
  if (stop == nullptr) return {};
  const std::string path = fields.path_of("stop");
  if (stop->size() > max_stop_strings) {
    throw invalid_field(path, fmt::format("may hold at most {} strings", max_stop_strings));
  }
  std::vector<std::string> strings;
  for (const Json& item : *stop) {  // A lone string iterates as itself.
    if (stop->is_object() || !item.is_string()) {
      throw invalid_field(path, "must be a string or a list of strings");
    }
    const auto& text = item.get_ref<const std::string&>();
    if (text.size() > max_stop_bytes) {
      throw invalid_field(path, fmt::format("may hold strings of at most {} bytes", max_stop_bytes));
    }
    if (!text.empty()) strings.push_back(text);
  }
  return strings;
}

TextRules read_text_rules(Api api, const Fields& fields) {
  const bool keeps_stop = fields.boolean("no_stop_trim").value_or(false) ||
                          fields.boolean("include_stop_str_in_output").value_or(false);
  return {.stop = read_stop(fields),
          .keeps_stop = keeps_stop,
          .keeps_end_token = keeps_stop,
          .keeps_special_tokens = !fields.boolean("skip_special_tokens").value_or(true),
          .continues_prompt = api != Api::chat};
}

std::string read_salt(const Fields& body) {
  const auto part = [&](const char* field) {
    const std::string_view text = body.text(field).value_or("");
    if (text.size() <= max_salt_bytes) return std::string(text);
    throw invalid_field(field, fmt::format("may have at most {} bytes", max_salt_bytes));
  };
  const std::string extra_key = part("extra_key");
  return extra_key.empty() ? part("cache_salt") : part("cache_salt") + extra_key_mark + extra_key;
}

// The grammar for so many tools would take seconds to compile.
bool has_too_many_tools(const model::Expectation& expectation) {
  constexpr std::size_t max_bytes_of_names = 32 << 10;
  std::size_t bytes = 0;
  for (const model::Tool& tool : expectation.tools) bytes += tool.name.size();
  return bytes > max_bytes_of_names;
}

bool asks_for_json(const model::Expectation& expectation) {
  const std::string& format = expectation.content_format;
  return !format.empty() && Json::parse(format)["type"] == "json_schema";
}

// A grammar forbids its end tokens until the match is complete. So an end token must not be text that the
// grammar may need, such as a comma.
std::vector<model::Token> end_tokens_for_grammar(const std::vector<model::Token>& asked,
                                                 const LoadedModel& model) {
  std::vector<model::Token> tokens = model.defaults.end_tokens;
  for (const model::Token token : asked) {
    if (model.tokenizer.is_special(token) || model.tokenizer.bytes_of(token).empty()) tokens.push_back(token);
  }
  make_ascending(tokens);
  return tokens.empty() ? asked : tokens;  // Nothing but an end token can follow a complete match.
}

}  // namespace

Options read_options(Api api, const Fields& body, const Fields& sampling, const LoadedModel& model) {
  Options options;
  Generation& generation = options.generation;
  generation.sampling = read_sampling(api, sampling, model);
  generation.logits_options = read_logits_options(api, sampling, model);
  generation.seed = read_seed(sampling);
  generation.end_tokens = read_end_tokens(sampling, model);
  generation.priority = read_priority(body);
  if (const auto deadline = body.integer("deadline_ms", 1, INT_MAX)) generation.deadline.emplace(*deadline);
  generation.cache_salt = read_salt(body);
  options.text = read_text_rules(api, sampling);
  options.samples = sampling.integer("n", 1, max_samples).value_or(1);
  if (sampling.integer("best_of", 1, INT_MAX).value_or(1) > options.samples) {
    throw unsupported_field(sampling.path_of("best_of"), "leave it out, or set it to 'n'");
  }
  return options;
}

int read_priority(const Fields& body) {
  return body.integer("priority", INT_MIN, INT_MAX).value_or(0);
}

std::optional<int> read_reasoning_budget(const Fields& body) {
  const std::optional<Fields> thinking = body.object("thinking");
  const auto tokens = thinking ? thinking->integer("budget_tokens", -1, INT_MAX) : std::nullopt;
  return tokens > 0 ? tokens : std::nullopt;
}

std::string read_id(const Json* id) {
  if (id == nullptr) return {};
  if (id->is_string() && id->get_ref<const std::string&>().size() <= max_id_bytes) return *id;
  throw invalid_field("rid", fmt::format("must be a string of at most {} bytes", max_id_bytes));
}

void ask_for_logprobs(Options& options, int top, const ServedModel& served) {
  options.generation.sampling.top_logprobs = std::min(top, served.vocab_size);
}

void constrain(Options& options, const model::Expectation& expectation, const LoadedModel& model) {
  std::vector<model::Token>& end_tokens = options.generation.end_tokens;
  const std::vector<model::Token> grammar_ends = end_tokens_for_grammar(end_tokens, model);
  // A grammar that only keeps tool calls well-formed is optional. It is skipped if it would override
  // ignore_eos or stop_token_ids, or if the model has no end token.
  const bool ends_as_usual = !end_tokens.empty() && end_tokens == grammar_ends;
  options.needs_grammar = model::needs_grammar(expectation);
  if (!options.needs_grammar && (!ends_as_usual || has_too_many_tools(expectation))) return;
  options.structural_tag = model::structural_tag_for(expectation);
  if (options.structural_tag.empty()) return;
  options.looser_tag = model::looser_tag_for(expectation);
  // JSON that a stop string has cut would not fit its schema.
  if (!options.text.stop.empty() && asks_for_json(expectation)) options.text.stop.clear();
  // The answer's text must be exactly what the grammar matched.
  options.text.keeps_special_tokens = true;
  options.text.keeps_end_token = false;
  end_tokens = grammar_ends;
  if (end_tokens.empty()) {
    throw invalid_field("stop_token_ids", "is needed with a grammar, as this model names no end token");
  }
}

int fit_answer(const Length& length, const Question& question, const ServedModel& served) {
  const auto prompt_tokens = static_cast<int>(question.prompt.tokens.size());
  const int tokens_left = served.limits().total - prompt_tokens;
  if (length.asked > tokens_left) {
    throw ApiError(
        400, "context_length_exceeded",
        fmt::format("The prompt has {} tokens and '{}' is {}, but the maximum context length here is "
                    "{} tokens, which leaves {} for the answer.",
                    prompt_tokens, length.field, *length.asked, served.limits().total, tokens_left),
        length.field);
  }
  const int least = question.options->generation.logits_options.min_tokens;
  const int usual_left = served.limits().usual_total - prompt_tokens;
  const int usual = std::min(length.usual.value_or(tokens_left), usual_left > 0 ? usual_left : tokens_left);
  const int most = length.asked.value_or(std::min(tokens_left, std::max(least, usual)));
  if (least <= most) return most;
  throw invalid_field(length.field,
                      fmt::format("allows {} tokens, but at least {} are asked for", most, least));
}

}  // namespace baton::http
