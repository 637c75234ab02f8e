// The logits processor, which works out what a request's logits options do to the logits of its next token.
// It follows the sequence token by token, and the result depends only on those tokens.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "model/sampling/logits_options.hpp"
#include "model/sampling/token_set.hpp"

namespace baton::model {

// The changes to one token's logits, in the order in which they apply.
struct LogitChanges {
  std::optional<TokenSet> repeated;
  float repetition_penalty = 1;
  std::vector<TokenBias> offsets;   // At most one for each token.
  std::optional<TokenSet> allowed;  // Unset: every token is allowed.
};

inline constexpr int max_rewind = 64;

// Says which tokens may follow an answer.
class TokenFilter {
 public:
  virtual ~TokenFilter() = default;
  // Each call's answer starts with that of the call before.
  virtual void find_allowed(std::span<const Token> answer, TokenSet& allowed) = 0;
  // Goes back to an earlier call of find_allowed(), by its answer's length: one of the last `max_rewind`.
  virtual void rewind(std::size_t /*answer_tokens*/) {}
  // The bytes of each token, if the filter knows them.
  virtual std::span<const std::string> spellings() const { return {}; }
};

class LogitsProcessor {
 public:
  // `filter` enforces the options' grammar, and is null if there is no grammar.
  LogitsProcessor(const LogitsOptions& logits_options, std::unique_ptr<TokenFilter> filter,
                  const std::vector<Token>& end_tokens, int prompt_tokens, int vocab_size);

  // Whether changes_after() reads the tokens' values. Otherwise only their number matters, and they may still
  // be pending.
  bool reads_tokens() const {
    return filter_ != nullptr || changes_.repeated || penalizes_answer() || reasoning_budget_;
  }

  // The changes for the token after `tokens`, which must extend the previous call's tokens. Null if nothing
  // changes. The result is valid until the next call.
  const LogitChanges* changes_after(std::span<const Token> tokens);

  // Takes back rejected drafts: goes back to the call of changes_after() that had only `length` of `tokens`,
  // which are those of the last call.
  void rewind(std::span<const Token> tokens, std::size_t length);

  const TokenFilter* filter() const { return filter_.get(); }

  // Whether the filter allowed no token at the last call.
  bool is_at_dead_end() const { return is_at_dead_end_; }

 private:
  struct Offset {
    std::size_t index = 0;  // In `changes_.offsets`.
    float bias = 0;
    int uses = 0;  // How often the answer has the token.
  };

  bool penalizes_answer() const { return presence_penalty_ != 0 || frequency_penalty_ != 0; }
  Offset& offset_of(Token token);
  void count_uses(Token token, int more);
  bool is_over_reasoning_budget(std::span<const Token> answer) const;
  void find_allowed(std::span<const Token> answer);

  bool repetition_counts_prompt_;
  float presence_penalty_;
  float frequency_penalty_;
  int min_tokens_;
  std::optional<ReasoningBudget> reasoning_budget_;
  std::unique_ptr<TokenFilter> filter_;
  std::vector<Token> end_tokens_;
  std::size_t prompt_tokens_;
  int vocab_size_;

  std::size_t tokens_read_ = 0;
  std::vector<std::size_t> first_uses_;  // Where the answer added a token to `changes_.repeated`.
  std::unordered_map<Token, Offset> offsets_;
  LogitChanges changes_;
  bool is_at_dead_end_ = false;
};

}  // namespace baton::model
