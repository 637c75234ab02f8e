// Turns a client's grammar into the form that ranks follow.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "model/text/tokenizer.hpp"

namespace baton::model {

// The message is ready for the client.
class GrammarError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Safe from any thread.
class GrammarCompiler {
 public:
  GrammarCompiler(const Tokenizer& tokenizer, int vocab_size);
  ~GrammarCompiler();

  // Takes the JSON of an XGrammar structural tag, which can hold a JSON schema, a regex or an EBNF grammar.
  // Blocks, for a bounded time. Throws GrammarError for a grammar that is invalid or too costly.
  std::string compile(const std::string& structural_tag) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace baton::model
