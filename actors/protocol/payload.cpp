#include "actors/protocol/payload.hpp"

#include <algorithm>

#include "messages/payload.pb.h"

namespace baton::actors {
namespace {

msg::SealedSteering to_payload(const model::LogitsOptions& logits_options) {
  msg::SealedSteering payload;
  payload.set_repetition_penalty(logits_options.repetition_penalty);
  payload.set_presence_penalty(logits_options.presence_penalty);
  payload.set_frequency_penalty(logits_options.frequency_penalty);
  for (const model::TokenBias& bias : logits_options.biases) {
    payload.add_biased_tokens(bias.token);
    payload.add_biases(bias.bias);
  }
  payload.set_min_tokens(logits_options.min_tokens);
  payload.set_grammar(logits_options.grammar);
  if (const auto& budget = logits_options.reasoning_budget) {
    msg::SealedSteering::ReasoningBudget& packed = *payload.mutable_reasoning_budget();
    packed.set_tokens(budget->tokens);
    packed.set_open(budget->open);
    packed.set_close(budget->close);
    packed.set_starts_open(budget->starts_open);
  }
  payload.set_repetition_skips_prompt(!logits_options.repetition_counts_prompt);
  return payload;
}

model::LogitsOptions from_payload(const msg::SealedSteering& payload) {
  model::LogitsOptions logits_options{.repetition_penalty = payload.repetition_penalty(),
                                      .presence_penalty = payload.presence_penalty(),
                                      .frequency_penalty = payload.frequency_penalty(),
                                      .min_tokens = payload.min_tokens(),
                                      .grammar = payload.grammar(),
                                      .repetition_counts_prompt = !payload.repetition_skips_prompt()};
  for (int index = 0; index < payload.biased_tokens_size(); ++index) {
    logits_options.biases.push_back({payload.biased_tokens(index), payload.biases(index)});
  }
  if (const auto& budget = payload.reasoning_budget(); payload.has_reasoning_budget())
    logits_options.reasoning_budget = {budget.tokens(), budget.open(), budget.close(), budget.starts_open()};
  return logits_options;
}

msg::SealedLogprobs logprobs_of(const model::SampledToken& token) {
  msg::SealedLogprobs payload;
  payload.set_logprob(token.logprob);
  for (const model::TokenLogprob& top : token.top) {
    payload.add_top_tokens(top.token);
    payload.add_top_logprobs(top.logprob);
  }
  return payload;
}

msg::SealedLogprobs logprobs_of(const msg::Token& token) {
  msg::SealedLogprobs payload;
  payload.ParseFromString(token.logprobs().opaque());
  return payload;
}

model::SampledToken with_logprobs(model::Token token, const msg::SealedLogprobs& payload) {
  model::SampledToken sampled{.token = token, .logprob = payload.logprob()};
  for (int index = 0; index < payload.top_tokens_size(); ++index) {
    sampled.top.push_back({payload.top_tokens(index), payload.top_logprobs(index)});
  }
  return sampled;
}

}  // namespace

// The payload is raw 32-bit words, so appending two payloads appends their tokens.
msg::Content pack_tokens(std::span<const model::Token> tokens) {
  msg::Content content;
  content.set_count(static_cast<int>(tokens.size()));
  content.set_opaque(tokens.data(), tokens.size_bytes());
  return content;
}

std::vector<model::Token> unpack_tokens(const msg::Content& content) {
  std::vector<model::Token> tokens(content.count());
  content.opaque().copy(reinterpret_cast<char*>(tokens.data()), std::span(tokens).size_bytes());
  return tokens;
}

msg::Content pack_options(const Options& options) {
  msg::SealedOptions payload;
  payload.set_temperature(options.sampling.temperature);
  payload.set_top_p(options.sampling.top_p);
  payload.set_top_k(options.sampling.top_k);
  payload.set_min_p(options.sampling.min_p);
  if (options.sampling.top_logprobs) payload.set_top_logprobs(*options.sampling.top_logprobs);
  payload.mutable_end_tokens()->Assign(options.end_tokens.begin(), options.end_tokens.end());
  payload.set_root_key(options.root_key);
  payload.set_page_secret(options.page_secret);
  payload.set_fingerprint_key(options.fingerprint_key);
  payload.mutable_prediction()->Assign(options.prediction.begin(), options.prediction.end());
  payload.set_draft_scope(options.draft_scope);
  *payload.mutable_logits_options() = to_payload(options.logits_options);
  payload.set_prompt_tokens(options.prompt_tokens);
  if (options.score_from) payload.set_score_from(*options.score_from);
  msg::Content content;
  content.set_opaque(payload.SerializeAsString());
  return content;
}

Options unpack_options(const msg::Content& content) {
  msg::SealedOptions payload;
  payload.ParseFromString(content.opaque());
  Options options{.sampling = {.temperature = payload.temperature(),
                               .top_p = payload.top_p(),
                               .top_k = payload.top_k(),
                               .min_p = payload.min_p()},
                  .end_tokens = {payload.end_tokens().begin(), payload.end_tokens().end()},
                  .root_key = payload.root_key(),
                  .page_secret = payload.page_secret(),
                  .logits_options = from_payload(payload.logits_options()),
                  .prompt_tokens = payload.prompt_tokens(),
                  .fingerprint_key = payload.fingerprint_key(),
                  .prediction = {payload.prediction().begin(), payload.prediction().end()},
                  .draft_scope = payload.draft_scope()};
  if (payload.has_top_logprobs()) options.sampling.top_logprobs = payload.top_logprobs();
  if (payload.has_score_from()) options.score_from = payload.score_from();
  return options;
}

msg::Token pack_sampled(const model::SampledToken& sampled, const Options& options) {
  msg::Token token;
  *token.mutable_token() = pack_tokens({&sampled.token, 1});
  token.set_is_end(std::ranges::count(options.end_tokens, sampled.token) > 0);
  if (options.sampling.top_logprobs) {
    token.mutable_logprobs()->set_opaque(logprobs_of(sampled).SerializeAsString());
  }
  return token;
}

model::SampledToken unpack_sampled(const msg::Token& token) {
  return with_logprobs(unpack_tokens(token.token()).at(0), logprobs_of(token));
}

void pack_prompt_scores(std::span<const model::SampledToken> scores, msg::Token& token) {
  msg::SealedLogprobs payload = logprobs_of(token);
  msg::SealedPromptScores& prompt = *payload.mutable_prompt();
  for (const model::SampledToken& score : scores) {
    prompt.add_tokens(score.token);
    *prompt.add_scores() = logprobs_of(score);
  }
  token.mutable_logprobs()->set_opaque(payload.SerializeAsString());
}

std::optional<std::vector<model::SampledToken>> unpack_prompt_scores(const msg::Token& token) {
  const msg::SealedLogprobs payload = logprobs_of(token);
  if (!payload.has_prompt()) return std::nullopt;
  std::vector<model::SampledToken> scores;
  scores.reserve(payload.prompt().tokens_size());
  for (int index = 0; index < payload.prompt().tokens_size(); ++index) {
    scores.push_back(with_logprobs(payload.prompt().tokens(index), payload.prompt().scores(index)));
  }
  return scores;
}

void mark_dead_end(msg::Token& token) {
  msg::SealedLogprobs payload = logprobs_of(token);
  payload.set_is_dead_end(true);
  token.mutable_logprobs()->set_opaque(payload.SerializeAsString());
  token.set_is_end(true);
}

bool is_dead_end(const msg::Token& token) {
  return token.is_end() && logprobs_of(token).is_dead_end();
}

}  // namespace baton::actors
