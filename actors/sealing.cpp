#include "actors/sealing.hpp"

#include <algorithm>

#include "messages/sealed.pb.h"

namespace baton::actors {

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
  if (options.sampling.top_logprobs) sealed.set_top_logprobs(*options.sampling.top_logprobs);
  sealed.mutable_end_tokens()->Assign(options.end_tokens.begin(), options.end_tokens.end());
  sealed.set_root_key(options.root_key);
  msg::Content content;
  content.set_sealed(sealed.SerializeAsString());
  return content;
}

Options unseal_options(const msg::Content& content) {
  msg::SealedOptions sealed;
  sealed.ParseFromString(content.sealed());
  Options options{
      .sampling = {.temperature = sealed.temperature(), .top_p = sealed.top_p(), .top_k = sealed.top_k()},
      .end_tokens = {sealed.end_tokens().begin(), sealed.end_tokens().end()},
      .root_key = sealed.root_key()};
  if (sealed.has_top_logprobs()) options.sampling.top_logprobs = sealed.top_logprobs();
  return options;
}

msg::Token seal_drawn(const model::SampledToken& drawn, const Options& options) {
  msg::Token token;
  *token.mutable_token() = seal_tokens({&drawn.token, 1});
  token.set_is_end(std::ranges::count(options.end_tokens, drawn.token) > 0);
  if (!options.sampling.top_logprobs) return token;

  msg::SealedLogprobs sealed;
  sealed.set_logprob(drawn.logprob);
  for (const model::TokenLogprob& top : drawn.top) {
    sealed.add_top_tokens(top.token);
    sealed.add_top_logprobs(top.logprob);
  }
  token.mutable_logprobs()->set_sealed(sealed.SerializeAsString());
  return token;
}

model::SampledToken unseal_drawn(const msg::Token& token) {
  msg::SealedLogprobs sealed;
  sealed.ParseFromString(token.logprobs().sealed());
  model::SampledToken drawn{.token = unseal_tokens(token.token()).at(0), .logprob = sealed.logprob()};
  for (int index = 0; index < sealed.top_tokens_size(); ++index) {
    drawn.top.push_back({sealed.top_tokens(index), sealed.top_logprobs(index)});
  }
  return drawn;
}

}  // namespace baton::actors
