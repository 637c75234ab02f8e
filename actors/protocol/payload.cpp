#include "actors/protocol/payload.hpp"

#include <algorithm>

#include "messages/payload.pb.h"

namespace baton::actors {
namespace {

msg::SealedSteering to_sealed(const model::Steering& steering) {
  msg::SealedSteering sealed;
  sealed.set_repetition_penalty(steering.repetition_penalty);
  sealed.set_presence_penalty(steering.presence_penalty);
  sealed.set_frequency_penalty(steering.frequency_penalty);
  for (const model::TokenBias& bias : steering.biases) {
    sealed.add_biased_tokens(bias.token);
    sealed.add_biases(bias.bias);
  }
  sealed.set_min_tokens(steering.min_tokens);
  sealed.set_grammar(steering.grammar);
  sealed.set_repetition_skips_prompt(!steering.repetition_counts_prompt);
  return sealed;
}

model::Steering from_sealed(const msg::SealedSteering& sealed) {
  model::Steering steering{.repetition_penalty = sealed.repetition_penalty(),
                           .presence_penalty = sealed.presence_penalty(),
                           .frequency_penalty = sealed.frequency_penalty(),
                           .min_tokens = sealed.min_tokens(),
                           .grammar = sealed.grammar(),
                           .repetition_counts_prompt = !sealed.repetition_skips_prompt()};
  for (int index = 0; index < sealed.biased_tokens_size(); ++index) {
    steering.biases.push_back({sealed.biased_tokens(index), sealed.biases(index)});
  }
  return steering;
}

msg::SealedLogprobs logprobs_of(const model::SampledToken& token) {
  msg::SealedLogprobs sealed;
  sealed.set_logprob(token.logprob);
  for (const model::TokenLogprob& top : token.top) {
    sealed.add_top_tokens(top.token);
    sealed.add_top_logprobs(top.logprob);
  }
  return sealed;
}

msg::SealedLogprobs logprobs_of(const msg::Token& token) {
  msg::SealedLogprobs sealed;
  sealed.ParseFromString(token.logprobs().sealed());
  return sealed;
}

model::SampledToken with_logprobs(model::Token token, const msg::SealedLogprobs& sealed) {
  model::SampledToken sampled{.token = token, .logprob = sealed.logprob()};
  for (int index = 0; index < sealed.top_tokens_size(); ++index) {
    sampled.top.push_back({sealed.top_tokens(index), sealed.top_logprobs(index)});
  }
  return sampled;
}

}  // namespace

// Plain 32-bit words, so that appending two contents appends their tokens.
msg::Content seal_tokens(std::span<const model::Token> tokens) {
  msg::Content content;
  content.set_count(static_cast<int>(tokens.size()));
  content.set_sealed(tokens.data(), tokens.size_bytes());
  return content;
}

std::vector<model::Token> unseal_tokens(const msg::Content& content) {
  std::vector<model::Token> tokens(content.count());
  content.sealed().copy(reinterpret_cast<char*>(tokens.data()), std::span(tokens).size_bytes());
  return tokens;
}

msg::Content seal_options(const Options& options) {
  msg::SealedOptions sealed;
  sealed.set_temperature(options.sampling.temperature);
  sealed.set_top_p(options.sampling.top_p);
  sealed.set_top_k(options.sampling.top_k);
  sealed.set_min_p(options.sampling.min_p);
  if (options.sampling.top_logprobs) sealed.set_top_logprobs(*options.sampling.top_logprobs);
  sealed.mutable_end_tokens()->Assign(options.end_tokens.begin(), options.end_tokens.end());
  sealed.set_root_key(options.root_key);
  sealed.set_page_secret(options.page_secret);
  *sealed.mutable_steering() = to_sealed(options.steering);
  sealed.set_prompt_tokens(options.prompt_tokens);
  if (options.score_from) sealed.set_score_from(*options.score_from);
  msg::Content content;
  content.set_sealed(sealed.SerializeAsString());
  return content;
}

Options unseal_options(const msg::Content& content) {
  msg::SealedOptions sealed;
  sealed.ParseFromString(content.sealed());
  Options options{.sampling = {.temperature = sealed.temperature(),
                               .top_p = sealed.top_p(),
                               .top_k = sealed.top_k(),
                               .min_p = sealed.min_p()},
                  .end_tokens = {sealed.end_tokens().begin(), sealed.end_tokens().end()},
                  .root_key = sealed.root_key(),
                  .page_secret = sealed.page_secret(),
                  .steering = from_sealed(sealed.steering()),
                  .prompt_tokens = sealed.prompt_tokens()};
  if (sealed.has_top_logprobs()) options.sampling.top_logprobs = sealed.top_logprobs();
  if (sealed.has_score_from()) options.score_from = sealed.score_from();
  return options;
}

msg::Token seal_drawn(const model::SampledToken& drawn, const Options& options) {
  msg::Token token;
  *token.mutable_token() = seal_tokens({&drawn.token, 1});
  token.set_is_end(std::ranges::count(options.end_tokens, drawn.token) > 0);
  if (options.sampling.top_logprobs) {
    token.mutable_logprobs()->set_sealed(logprobs_of(drawn).SerializeAsString());
  }
  return token;
}

model::SampledToken unseal_drawn(const msg::Token& token) {
  return with_logprobs(unseal_tokens(token.token()).at(0), logprobs_of(token));
}

void seal_prompt_scores(std::span<const model::SampledToken> scores, msg::Token& token) {
  msg::SealedLogprobs sealed = logprobs_of(token);
  msg::SealedPromptScores& prompt = *sealed.mutable_prompt();
  for (const model::SampledToken& score : scores) {
    prompt.add_tokens(score.token);
    *prompt.add_scores() = logprobs_of(score);
  }
  token.mutable_logprobs()->set_sealed(sealed.SerializeAsString());
}

std::optional<std::vector<model::SampledToken>> unseal_prompt_scores(const msg::Token& token) {
  const msg::SealedLogprobs sealed = logprobs_of(token);
  if (!sealed.has_prompt()) return std::nullopt;
  std::vector<model::SampledToken> scores;
  scores.reserve(sealed.prompt().tokens_size());
  for (int index = 0; index < sealed.prompt().tokens_size(); ++index) {
    scores.push_back(with_logprobs(sealed.prompt().tokens(index), sealed.prompt().scores(index)));
  }
  return scores;
}

void seal_dead_end(msg::Token& token) {
  msg::SealedLogprobs sealed = logprobs_of(token);
  sealed.set_is_dead_end(true);
  token.mutable_logprobs()->set_sealed(sealed.SerializeAsString());
  token.set_is_end(true);
}

bool is_dead_end(const msg::Token& token) {
  return token.is_end() && logprobs_of(token).is_dead_end();
}

}  // namespace baton::actors
