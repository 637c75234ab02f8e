// Works out what a request's steering does to the logits of its next token. It keeps up with the sequence
// token by token, and the result depends on those tokens alone.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "model/sampling/logits_options.hpp"
#include "model/sampling/token_set.hpp"

namespace baton::model {

// In the order in which they apply.
struct LogitChanges {
  std::optional<TokenSet> repeated;
  float repetition_penalty = 1;
  std::vector<TokenBias> offsets;   // At most one for each token.
  std::optional<TokenSet> allowed;  // Unset: all are.
};

// Says which tokens may follow an answer.
class TokenFilter {
 public:
  virtual ~TokenFilter() = default;
  // Each call's answer starts with that of the call before.
  virtual void find_allowed(std::span<const Token> answer, TokenSet& allowed) = 0;
};

class LogitsProcessor {
 public:
  // `filter` stands for the steering's grammar, and is null without one.
  LogitsProcessor(const LogitsOptions& logits_options, std::unique_ptr<TokenFilter> filter,
                  const std::vector<Token>& end_tokens, int prompt_tokens, int vocab_size);

  // Otherwise only their number counts, and they may still be pending.
  bool reads_tokens() const { return filter_ != nullptr || changes_.repeated || penalizes_answer(); }

  // For the token after `tokens`, which start with those of the call before. Null if nothing changes, and
  // valid until the next call.
  const LogitChanges* changes_after(std::span<const Token> tokens);

  // Whether the filter allowed no token at the last call.
  bool is_at_dead_end() const { return is_at_dead_end_; }

 private:
  struct Offset {
    std::size_t index = 0;  // In the changes.
    float bias = 0;
    int uses = 0;  // In the answer.
  };

  bool penalizes_answer() const { return presence_penalty_ != 0 || frequency_penalty_ != 0; }
  Offset& offset_of(Token token);
  void count_use(Token token);
  void find_allowed(std::span<const Token> answer);

  bool repetition_counts_prompt_;
  float presence_penalty_;
  float frequency_penalty_;
  int min_tokens_;
  std::unique_ptr<TokenFilter> filter_;
  std::vector<Token> end_tokens_;
  std::size_t prompt_tokens_;
  int vocab_size_;

  std::size_t tokens_read_ = 0;
  std::unordered_map<Token, Offset> offsets_;
  LogitChanges changes_;
  bool is_at_dead_end_ = false;
};

}  // namespace baton::model
