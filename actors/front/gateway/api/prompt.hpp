// Reads a request's prompts into tokens.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "actors/front/gateway/api/question.hpp"
#include "actors/front/gateway/api/services.hpp"
#include "actors/front/gateway/http/fields.hpp"

namespace baton::http {

// What a worker has for reading one request.
struct Reading {
  const Services& services;
  std::function<bool()> go_on;  // False once the client has left.
  bool has_spare_time = false;
};

// A prompt must have at least one token, only tokens in the vocabulary, and few enough tokens that an answer
// still fits. Otherwise its reader throws an ApiError that names `field`.
//
// It also throws the cluster's refusal, without tokenizing, if the part of a text that is new is too long for
// the admission queue.
class PromptReader {
 public:
  // `priority` is the highest that the request may have.
  PromptReader(const Reading& reading, const Fields& body, int priority)
      : reading_(reading), model_(reading.services.model), body_(body), priority_(priority) {}

  const LoadedModel& model() const { return model_; }

  // For the text of a request's only prompt.
  Prompt encode(const std::string& field, std::string_view text, bool add_special_tokens) const;
  // The field holds a string, a list of token ids, or a list of such prompts.
  std::vector<Prompt> read(const std::string& field) const;

 private:
  Prompt read_one(const Json& value, const std::string& field, bool is_alone) const;
  Prompt encode(const std::string& field, std::string_view text, bool add_special_tokens,
                bool is_alone) const;

  const Reading& reading_;
  const LoadedModel& model_;
  const Fields& body_;
  int priority_;
};

// A tokenizer may have added tokens for which the model has no embedding.
void check_vocabulary(const std::string& field, const std::vector<model::Token>& tokens,
                      const ServedModel& served);
bool is_list_of_prompts(const Json& value);
std::vector<model::Token> read_token_ids(const Json& ids, const std::string& field,
                                         const ServedModel& served);

}  // namespace baton::http
