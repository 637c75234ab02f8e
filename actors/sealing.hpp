// Puts a user's content into a msg::Content and takes it out again. For the edges; no core includes this.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "messages/request.pb.h"
#include "model/token.hpp"

namespace baton::actors {

msg::Content seal_tokens(std::span<const model::Token> tokens);
std::vector<model::Token> unseal_tokens(const msg::Content& content);

struct Options {
  model::Sampling sampling;
  std::vector<model::Token> end_tokens;
  std::string root_key;  // Empty when nothing is cached.
};

msg::Content seal_options(const Options& options);
Options unseal_options(const msg::Content& content);

// Leaves the attempt unset.
msg::Token seal_drawn(const model::SampledToken& drawn, const Options& options);
model::SampledToken unseal_drawn(const msg::Token& token);

}  // namespace baton::actors
