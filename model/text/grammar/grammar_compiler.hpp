// The grammar compiler for structured output: turns a client's JSON schema, regex or EBNF into the compiled
// form that ranks follow.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "model/text/grammar/schema/errors.hpp"
#include "model/text/tokenizer/tokenizer.hpp"

namespace baton::model {

// The compile ran out of time, or was interrupted.
class GrammarUnfinished : public GrammarError {
 public:
  using GrammarError::GrammarError;
};

struct GrammarLimits {
  std::chrono::milliseconds processor_time{5000};
  std::chrono::milliseconds quick_processor_time{500};  // For a first try, while other grammars wait.
  std::size_t memory_bytes = 1 << 30;
  std::size_t compiled_bytes = 16 << 20;     // A compiled grammar goes to every rank with each request.
  std::size_t mask_bytes = 128 << 20;        // On each rank, while the grammar is in use.
  std::chrono::milliseconds load_time{500};  // Processor time. A rank's step may have to wait for the load.
};

// Each compile forks, so this is for a process with one thread. A server uses GrammarService.
class GrammarCompiler {
 public:
  GrammarCompiler(const Tokenizer& tokenizer, int vocab_size, GrammarLimits limits = {});
  GrammarCompiler(const std::vector<std::string>& spellings, int vocab_size, GrammarLimits limits = {});
  ~GrammarCompiler();

  // Takes the JSON of an XGrammar structural tag, which can hold a JSON schema, a regex or an EBNF grammar.
  // schema/lowering.hpp has the fields that we add to it. Blocks, for a bounded time. Throws GrammarError for
  // a grammar that is invalid or too costly. `interrupt` is as for run_sandboxed().
  std::string compile(const std::string& structural_tag, bool is_quick = false, int interrupt = -1) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace baton::model
