#include "model/text/grammar/grammar_service.hpp"

#include <list>
#include <mutex>

#include "model/text/grammar/grammar_cache.hpp"

namespace baton::model {
namespace {

constexpr std::size_t service_cache_bytes = 64 << 20;

// There are as many helpers as there have been compiles at once.
class HelperPool {
 public:
  HelperPool(const Tokenizer& tokenizer, int vocab_size, GrammarService::Warn warn)
      : tokenizer_(tokenizer), vocab_size_(vocab_size), warn_(std::move(warn)) {}

  std::optional<std::string> compile(const std::string& structural_tag, const CompileTerms& terms) {
    try {
      return compile_with(take_idle(), structural_tag, terms);
    } catch (const GrammarHelper::Lost& loss) {
      warn_(std::string(loss.what()) + ", so another starts");
      return compile_with({}, structural_tag, terms);
    }
  }

 private:
  using Helpers = std::list<GrammarHelper>;

  // One helper, or none.
  Helpers take_idle() {
    const std::scoped_lock lock(mutex_);
    Helpers taken;
    if (!idle_.empty()) taken.splice(taken.end(), idle_, idle_.begin());
    return taken;
  }

  void give_back(Helpers& taken) {
    const std::scoped_lock lock(mutex_);
    idle_.splice(idle_.begin(), taken);
  }

  std::optional<std::string> compile_with(Helpers taken, const std::string& structural_tag,
                                          const CompileTerms& terms) {
    if (taken.empty()) taken.emplace_back(tokenizer_, vocab_size_);
    try {
      std::optional<std::string> compiled = taken.front().compile(structural_tag, terms);
      give_back(taken);
      return compiled;
    } catch (const GrammarError&) {
      give_back(taken);
      throw;
    }
  }

  const Tokenizer& tokenizer_;
  int vocab_size_;
  GrammarService::Warn warn_;
  std::mutex mutex_;
  Helpers idle_;
};

}  // namespace

struct GrammarService::Parts {
  HelperPool helpers;
  GrammarCache<std::string> cache{service_cache_bytes};
  // Refusals are cached too, since clients retry and some refusals take seconds.
  GrammarCache<GrammarError> refusals{service_cache_bytes / 8};
  GrammarCache<bool> slow{service_cache_bytes / 8};  // Those that a quick compile did not finish.
};

GrammarService::GrammarService(const Tokenizer& tokenizer, int vocab_size, Warn warn)
    : parts_(new Parts{.helpers{tokenizer, vocab_size, std::move(warn)}}) {}

GrammarService::~GrammarService() = default;

std::optional<std::size_t> GrammarService::known_size(const std::string& structural_tag,
                                                      const std::string& scope) const {
  const std::string key = scope + structural_tag;
  if (const auto compiled = parts_->cache.find(key)) return compiled->size();
  if (parts_->refusals.find(key)) return 0;
  return std::nullopt;
}

std::optional<std::string> GrammarService::compile(const std::string& structural_tag,
                                                   const CompileTerms& terms) const {
  const std::string key = terms.scope + structural_tag;
  if (auto known = parts_->cache.find(key)) return known;
  if (const auto refusal = parts_->refusals.find(key)) throw GrammarError(*refusal);
  if (terms.is_quick && parts_->slow.find(key)) return std::nullopt;
  try {
    std::optional<std::string> compiled = parts_->helpers.compile(structural_tag, terms);
    if (compiled) parts_->cache.add(key, *compiled, compiled->size());
    if (!compiled && terms.is_quick && (!terms.go_on || terms.go_on())) parts_->slow.add(key, true, 0);
    return compiled;
  } catch (const GrammarError& error) {
    parts_->refusals.add(key, error, std::string_view(error.what()).size());
    throw;
  }
}

}  // namespace baton::model
