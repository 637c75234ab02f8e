#include "model/text/grammar_compiler.hpp"

#include <fmt/core.h>

#include <ctime>
#include <future>

#include "model/text/grammar_cache.hpp"
#include "model/text/grammar_matcher.hpp"
#include "model/text/grammar_sandbox.hpp"
#include "model/token_set.hpp"

namespace baton::model {
namespace {

constexpr std::size_t compiler_cache_bytes = 64 << 20;

// XGrammar's messages may quote a whole schema.
constexpr std::size_t longest_cause = 400;

// Loads it as a rank will, so that what goes wrong at once goes wrong here.
void try_out(const std::string& compiled, const xgrammar::TokenizerInfo& vocabulary,
             const GrammarLimits& limits) {
  const std::clock_t began = std::clock();
  GrammarMatcher matcher(grammar::load(compiled, vocabulary));
  if ((std::clock() - began) * 1000 / CLOCKS_PER_SEC >= limits.load_time.count()) {
    throw GrammarError(fmt::format("it takes {} ms or more to load", limits.load_time.count()));
  }
  TokenSet allowed(vocabulary.GetVocabSize());
  matcher.find_allowed(allowed.words());
  if (allowed.is_empty() && !matcher.is_complete()) throw GrammarError("no text matches it");
}

std::string compile_whole(const std::string& structural_tag, const xgrammar::TokenizerInfo& vocabulary,
                          const GrammarLimits& limits) {
  std::string compiled = grammar::compile(structural_tag, vocabulary);
  if (compiled.size() > limits.compiled_bytes) {
    throw GrammarError(fmt::format("it compiles to more than {} KiB", limits.compiled_bytes >> 10));
  }
  if (grammar::mask_bytes(compiled) > limits.mask_bytes) {
    throw GrammarError(fmt::format("its masks take more than {} KiB", limits.mask_bytes >> 10));
  }
  try_out(compiled, vocabulary, limits);
  return compiled;
}

// Without the C++ condition that XGrammar puts first.
std::string readable(std::string_view cause) {
  constexpr std::string_view condition_end = ") is false: ";
  if (const auto end = cause.find(condition_end); end != cause.npos && cause.starts_with("Check failed")) {
    return readable(cause.substr(end + condition_end.size()));
  }
  return valid_utf8(cause.substr(0, longest_cause));
}

}  // namespace

struct GrammarCompiler::Parts {
  GrammarLimits limits;
  std::shared_future<xgrammar::TokenizerInfo> vocabulary;  // Made for the first grammar.
  GrammarCache<std::string> cache{compiler_cache_bytes};
  // Clients try again, and some refusals take seconds.
  GrammarCache<GrammarError> refusals{compiler_cache_bytes / 8};
};

GrammarCompiler::GrammarCompiler(const Tokenizer& tokenizer, int vocab_size, GrammarLimits limits)
    : parts_(std::make_unique<Parts>()) {
  parts_->limits = limits;
  parts_->vocabulary = std::async(std::launch::deferred, grammar_vocabulary, tokenizer, vocab_size);
}

GrammarCompiler::~GrammarCompiler() = default;

std::optional<std::size_t> GrammarCompiler::known_size(const std::string& structural_tag) const {
  if (const auto compiled = parts_->cache.find(structural_tag)) return compiled->size();
  if (parts_->refusals.find(structural_tag)) return 0;
  return std::nullopt;
}

std::string GrammarCompiler::compile(const std::string& structural_tag) const {
  if (auto known = parts_->cache.find(structural_tag)) return std::move(*known);
  if (const auto refusal = parts_->refusals.find(structural_tag)) throw GrammarError(*refusal);
  const xgrammar::TokenizerInfo& vocabulary = parts_->vocabulary.get();
  const GrammarLimits& limits = parts_->limits;
  try {
    std::string compiled =
        run_sandboxed(limits, [&] { return compile_whole(structural_tag, vocabulary, limits); });
    parts_->cache.add(structural_tag, compiled, compiled.size());
    return compiled;
  } catch (const GrammarError& error) {
    const std::string cause = readable(error.what());
    parts_->refusals.add(structural_tag, GrammarError(cause, error.field()), cause.size());
    throw GrammarError(cause, error.field());
  }
}

}  // namespace baton::model
