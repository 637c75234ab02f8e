#include "model/text/grammar/grammar_library.hpp"

#include <deque>
#include <future>
#include <optional>

#include "model/text/grammar/grammar_cache.hpp"
#include "model/text/grammar/grammar_matcher.hpp"

namespace baton::model {
namespace {

// Each grammar is charged the most that its terminals' masks may take, so the cache holds about 30 grammars.
constexpr std::size_t library_cache_bytes = 512 << 20;

using LazyGrammar = std::shared_future<grammar::Loaded>;

class GrammarFilter final : public TokenFilter {
 public:
  GrammarFilter(LazyGrammar grammar, std::vector<Token> end_tokens)
      : grammar_(std::move(grammar)), end_tokens_(std::move(end_tokens)) {}

  void find_allowed(std::span<const Token> answer, TokenSet& allowed) override {
    // A failure to load is local to this rank. The rank must not go on, or it would sample other tokens than
    // its peers.
    const grammar::Loaded& grammar = grammar_.get();
    try {
      is_over_ = is_over_ || !catch_up(grammar, answer);
      if (!is_over_) find_next(allowed);
    } catch (const std::exception&) {
      is_over_ = true;
    }
    if (is_over_) return allowed.clear();
    calls_.push_back({answer.size(), matcher_->budgets()});
    if (std::ssize(calls_) > max_rewind) calls_.pop_front();
  }

  // If a draft was too costly to follow, the matcher is of no more use, and a new one goes over the answer
  // again.
  void rewind(std::size_t answer_tokens) override {
    while (!calls_.empty() && calls_.back().answer_tokens > answer_tokens) calls_.pop_back();
    if (calls_.empty() || calls_.back().answer_tokens < answer_tokens) return;  // It was over by then.
    if (std::exchange(is_over_, false)) {
      matcher_.emplace(grammar_.get());
      for (const Token token : std::span(matched_).first(answer_tokens)) matcher_->advance(token);
      matched_.resize(answer_tokens);
    }
    matcher_->rewind(static_cast<int>(matched_.size() - answer_tokens), calls_.back().budgets);
    matched_.resize(answer_tokens);
  }

  std::span<const std::string> spellings() const override {
    return grammar_.get().rules.GetTokenizerInfo().GetDecodedVocab();
  }

 private:
  // A call of find_allowed() that came before the end, and the budgets that it left.
  struct Call {
    std::size_t answer_tokens = 0;
    GrammarMatcher::Budgets budgets;
  };

  bool catch_up(const grammar::Loaded& grammar, std::span<const Token> answer) {
    if (!matcher_) matcher_.emplace(grammar);
    while (matched_.size() < answer.size()) {
      if (!matcher_->advance(matched_.emplace_back(answer[matched_.size()]))) return false;
    }
    return true;
  }

  // An end token is never allowed as text, even if the grammar matches its spelling.
  void find_next(TokenSet& allowed) {
    matcher_->find_allowed(allowed.words());
    for (const Token token : end_tokens_)
      matcher_->is_complete() ? allowed.add(token) : allowed.remove(token);
  }

  LazyGrammar grammar_;
  std::vector<Token> end_tokens_;
  std::optional<GrammarMatcher> matcher_;
  std::vector<Token> matched_;
  std::deque<Call> calls_;  // The latest.
  bool is_over_ = false;    // A step may be planned past the answer's end token.
};

// For a grammar that a front of another version compiled.
class ClosedFilter final : public TokenFilter {
 public:
  void find_allowed(std::span<const Token> /*answer*/, TokenSet& allowed) override { allowed.clear(); }
};

}  // namespace

struct GrammarLibrary::Parts {
  int vocab_size = 0;
  Prepare prepare;
  std::shared_future<xgrammar::TokenizerInfo> vocabulary;
  GrammarCache<LazyGrammar> cache{library_cache_bytes};
};

GrammarLibrary::GrammarLibrary(const std::filesystem::path& model_folder, int vocab_size, Prepare prepare)
    : parts_(std::make_unique<Parts>()) {
  parts_->vocab_size = vocab_size;
  parts_->prepare = std::move(prepare);
  parts_->vocabulary = std::async(std::launch::deferred, [=] {
    return grammar_vocabulary(spellings_of(Tokenizer(model_folder), vocab_size), vocab_size);
  });
}

GrammarLibrary::~GrammarLibrary() = default;

std::unique_ptr<TokenFilter> GrammarLibrary::follow(const std::string& compiled,
                                                    const std::vector<Token>& end_tokens) {
  if (!grammar::is_readable(compiled)) return std::make_unique<ClosedFilter>();
  std::optional<LazyGrammar> grammar = parts_->cache.find(compiled);
  if (!grammar) {
    grammar = std::async(std::launch::deferred, [compiled, vocabulary = parts_->vocabulary] {
      return grammar::load(compiled, vocabulary.get());
    });
    parts_->cache.add(
        compiled, *grammar,
        2 * compiled.size() + grammar::mask_bytes(compiled) + xgrammar::Terminals::most_mask_bytes);
    parts_->prepare([lazy = *grammar] { lazy.wait(); });
  }
  return std::make_unique<GrammarFilter>(*grammar, within_vocabulary(end_tokens, parts_->vocab_size));
}

}  // namespace baton::model
