#include "model/sampling/logits_processor.hpp"

#include <cassert>

namespace baton::model {
namespace {

TokenSet whole_vocabulary(int vocab_size) {
  TokenSet all(vocab_size);
  std::ranges::fill(all.words(), ~0U);
  for (Token token = vocab_size; token % 32 != 0; ++token) all.remove(token);
  return all;
}

}  // namespace

LogitsProcessor::LogitsProcessor(const LogitsOptions& logits_options, std::unique_ptr<TokenFilter> filter,
                                 const std::vector<Token>& end_tokens, int prompt_tokens, int vocab_size)
    : repetition_counts_prompt_(logits_options.repetition_counts_prompt),
      presence_penalty_(logits_options.presence_penalty),
      frequency_penalty_(logits_options.frequency_penalty),
      min_tokens_(logits_options.min_tokens),
      reasoning_budget_(logits_options.reasoning_budget),
      filter_(std::move(filter)),
      end_tokens_(within_vocabulary(end_tokens, vocab_size)),
      prompt_tokens_(prompt_tokens),
      vocab_size_(vocab_size),
      changes_{.repetition_penalty = logits_options.repetition_penalty} {
  if (logits_options.repetition_penalty != 1) changes_.repeated.emplace(vocab_size);
  for (const TokenBias& bias : logits_options.biases) {
    assert(bias.token >= 0 && bias.token < vocab_size);
    Offset& offset = offset_of(bias.token);
    offset.bias = bias.bias;
    changes_.offsets[offset.index].bias = bias.bias;
  }
}

const LogitChanges* LogitsProcessor::changes_after(std::span<const Token> tokens) {
  assert(tokens.size() >= prompt_tokens_);
  for (; reads_tokens() && tokens_read_ < tokens.size(); ++tokens_read_) {
    const Token token = tokens[tokens_read_];
    assert(token >= 0 && token < vocab_size_);
    const bool is_answer = tokens_read_ >= prompt_tokens_;
    if (changes_.repeated && is_answer && !changes_.repeated->has(token)) first_uses_.push_back(tokens_read_);
    if (changes_.repeated && (is_answer || repetition_counts_prompt_)) changes_.repeated->add(token);
    if (penalizes_answer() && is_answer) count_uses(token, 1);
  }
  find_allowed(tokens.subspan(prompt_tokens_));
  return changes_.repeated || !changes_.offsets.empty() || changes_.allowed ? &changes_ : nullptr;
}

void LogitsProcessor::rewind(std::span<const Token> tokens, std::size_t length) {
  assert(length >= prompt_tokens_);
  for (; !first_uses_.empty() && first_uses_.back() >= length; first_uses_.pop_back())
    changes_.repeated->remove(tokens[first_uses_.back()]);
  for (; tokens_read_ > length; --tokens_read_) {
    if (penalizes_answer()) count_uses(tokens[tokens_read_ - 1], -1);
  }
  if (filter_ != nullptr) filter_->rewind(length - prompt_tokens_);
}

LogitsProcessor::Offset& LogitsProcessor::offset_of(Token token) {
  const auto [entry, is_new] = offsets_.try_emplace(token, Offset{.index = changes_.offsets.size()});
  if (is_new) changes_.offsets.push_back({.token = token});
  return entry->second;
}

void LogitsProcessor::count_uses(Token token, int more) {
  Offset& offset = offset_of(token);
  offset.uses += more;
  const float penalty = presence_penalty_ + frequency_penalty_ * static_cast<float>(offset.uses);
  changes_.offsets[offset.index].bias = offset.uses > 0 ? offset.bias - penalty : offset.bias;
}

// A grammar forbids the closing token in the middle of a character, so that token is tried a few times.
bool LogitsProcessor::is_over_reasoning_budget(std::span<const Token> answer) const {
  constexpr int tries = 16;
  if (!reasoning_budget_ || reasoning_budget_->close >= vocab_size_) return false;
  const ReasoningBudget& budget = *reasoning_budget_;
  const auto excess = std::ssize(answer) - budget.tokens;
  if (excess < 0 || excess >= tries) return false;
  const bool has_opened = budget.starts_open || (!answer.empty() && answer.front() == budget.open);
  return has_opened && std::ranges::count(answer, budget.close) == 0;
}

void LogitsProcessor::find_allowed(std::span<const Token> answer) {
  const bool is_too_short = std::ssize(answer) < min_tokens_ && !end_tokens_.empty();
  is_at_dead_end_ = false;
  const bool ends_reasoning = is_over_reasoning_budget(answer);
  if (filter_ == nullptr && !is_too_short && !ends_reasoning) return changes_.allowed.reset();

  TokenSet& allowed = changes_.allowed.emplace(whole_vocabulary(vocab_size_));
  if (filter_ != nullptr) filter_->find_allowed(answer, allowed);
  is_at_dead_end_ = allowed.is_empty();
  if (ends_reasoning && allowed.has(reasoning_budget_->close)) {
    allowed = TokenSet(vocab_size_);
    return allowed.add(reasoning_budget_->close);
  }
  if (is_too_short) {
    for (const Token token : end_tokens_) allowed.remove(token);
  }
  if (allowed.is_empty()) {  // If the grammar allows nothing more, the answer ends even before min_tokens.
    for (const Token token : end_tokens_) allowed.add(token);
  }
}

}  // namespace baton::model
