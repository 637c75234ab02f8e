#include "model/text/grammar/grammar_matcher.hpp"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "third_party/xgrammar_hooks.hpp"

namespace baton::model {
namespace {

// The work budget, in iterations of the parser's loops. An answer starts with this budget, and each of its
// bytes adds more. That bounds the parser's memory, and the time to go over the answer again after a
// failover.
constexpr std::int64_t first_savings = 1 << 22;
constexpr std::int64_t savings_per_byte = 1 << 10;

// Masks have a budget that grows in the same way. One mask may have to try the whole vocabulary, but if every
// mask took that long, it would slow every step of its batch.
constexpr std::int64_t saved_masks = 8;

std::int64_t savings_per_mask(int vocab_size) {
  return std::int64_t{16} * std::max(vocab_size, 1 << 15);
}

// While this object lives, the parser's work on this thread is charged to `allowance`.
class WorkLimit {
 public:
  explicit WorkLimit(std::int64_t& allowance) : allowance_(allowance) { xgrammar::work_left = allowance; }
  WorkLimit(const WorkLimit&) = delete;
  ~WorkLimit() { allowance_ = std::exchange(xgrammar::work_left, xgrammar::unlimited_work); }

 private:
  std::int64_t& allowance_;
};

xgrammar::GrammarMatcher start(const grammar::Loaded& grammar, std::int64_t& allowance) {
  const WorkLimit limit(allowance);
  const xgrammar::TerminalScope scope(*grammar.terminals);
  return {grammar.rules};
}

}  // namespace

std::vector<std::string> spellings_of(const Tokenizer& tokenizer, int vocab_size) {
  std::vector<std::string> spellings(std::min<std::size_t>(tokenizer.size(), vocab_size));
  for (Token token = 0; token < std::ssize(spellings); ++token) spellings[token] = tokenizer.bytes_of(token);
  return spellings;
}

xgrammar::TokenizerInfo grammar_vocabulary(const std::vector<std::string>& spellings, int vocab_size) {
  return {spellings, xgrammar::VocabType::RAW, vocab_size, std::vector<Token>()};
}

GrammarMatcher::GrammarMatcher(const grammar::Loaded& grammar)
    : vocabulary_(grammar.rules.GetTokenizerInfo()),
      terminals_(grammar.terminals),
      budgets_{first_savings, saved_masks * savings_per_mask(vocabulary_.GetVocabSize())},
      matcher_(start(grammar, budgets_.tokens)) {}

bool GrammarMatcher::advance(Token token) {
  const std::vector<std::string>& spellings = vocabulary_.GetDecodedVocab();
  if (token >= std::ssize(spellings)) return false;
  budgets_.tokens =
      std::min(first_savings, budgets_.tokens + savings_per_byte * std::ssize(spellings[token]));
  const WorkLimit limit(budgets_.tokens);
  const xgrammar::TerminalScope scope(*terminals_);
  return matcher_.AcceptToken(token);
}

void GrammarMatcher::find_allowed(std::span<std::uint32_t> bits) {
  std::int64_t words = std::ssize(bits);
  DLTensor tensor{.data = bits.data(),
                  .device = {kDLCPU, 0},
                  .ndim = 1,
                  .dtype = xgrammar::GetBitmaskDLType(),
                  .shape = &words};
  const int vocab_size = vocabulary_.GetVocabSize();
  const std::int64_t savings = savings_per_mask(vocab_size);
  budgets_.masks = std::min(saved_masks * savings, budgets_.masks + savings);
  const WorkLimit limit(budgets_.masks);
  const xgrammar::TerminalScope scope(*terminals_);
  matcher_.FillNextTokenBitmask(&tensor);
  if (vocab_size % 32 != 0) bits.back() &= (1U << vocab_size % 32) - 1;
}

}  // namespace baton::model
