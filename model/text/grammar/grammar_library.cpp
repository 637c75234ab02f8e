#include "model/text/grammar/grammar_library.hpp"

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
    if (is_over_) allowed.clear();
  }

 private:
  bool catch_up(const grammar::Loaded& grammar, std::span<const Token> answer) {
    if (!matcher_) matcher_.emplace(grammar);
    while (matched_ < answer.size()) {
      if (!matcher_->advance(answer[matched_++])) return false;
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
  std::size_t matched_ = 0;
  bool is_over_ = false;  // A step may be planned past the answer's end token.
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
