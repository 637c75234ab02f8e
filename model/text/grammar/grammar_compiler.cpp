#include "model/text/grammar/grammar_compiler.hpp"

#include <fmt/core.h>

#include <ctime>

#include "model/sampling/token_set.hpp"
#include "model/text/grammar/grammar_matcher.hpp"
#include "model/text/grammar/grammar_sandbox.hpp"

namespace baton::model {
namespace {

// XGrammar's messages may quote a whole schema.
constexpr std::size_t longest_cause = 400;

// Loads the grammar as a rank will, so that a grammar which fails at its first token is refused here.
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
  xgrammar::TokenizerInfo vocabulary;
};

GrammarCompiler::GrammarCompiler(const Tokenizer& tokenizer, int vocab_size, GrammarLimits limits)
    : GrammarCompiler(spellings_of(tokenizer, vocab_size), vocab_size, limits) {}

GrammarCompiler::GrammarCompiler(const std::vector<std::string>& spellings, int vocab_size,
                                 GrammarLimits limits)
    : parts_(new Parts{limits, grammar_vocabulary(spellings, vocab_size)}) {}

GrammarCompiler::~GrammarCompiler() = default;

std::string GrammarCompiler::compile(const std::string& structural_tag, bool is_quick, int interrupt) const {
  GrammarLimits limits = parts_->limits;
  if (is_quick) limits.processor_time = limits.quick_processor_time;
  try {
    return run_sandboxed(
        limits, [&] { return compile_whole(structural_tag, parts_->vocabulary, limits); }, interrupt);
  } catch (const GrammarUnfinished&) {
    throw;
  } catch (const GrammarError& error) {
    throw GrammarError(readable(error.what()), error.field());
  }
}

}  // namespace baton::model
