// The grammar helper: a process that compiles one grammar at a time for a server. It is this program, started
// anew, so it has one thread and can fork. It holds the vocabulary, and none of the server's memory or
// descriptors.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>

#include "model/spec/descriptor.hpp"
#include "model/text/tokenizer/tokenizer.hpp"

namespace baton::model {

// A program that starts a GrammarHelper calls run_grammar_helper() when this is its argument.
inline constexpr const char* grammar_helper_command = "grammar-compiler";

// Returns the exit status, once the server has gone.
int run_grammar_helper();

// When a compile may stop before it is done.
struct CompileTerms {
  bool is_quick = false;        // It gets only GrammarLimits::quick_processor_time.
  std::function<bool()> go_on;  // Asked several times a second. May be empty.
  std::string scope;            // The service remembers a result only for compiles of the same scope.
};

class GrammarHelper {
 public:
  // The process has died or has stopped answering, which says nothing about the grammar.
  class Lost : public std::runtime_error {
   public:
    Lost() : std::runtime_error("the grammar compiler's process was killed or does not answer") {}
  };

  GrammarHelper(const Tokenizer& tokenizer, int vocab_size);
  GrammarHelper(const GrammarHelper&) = delete;
  ~GrammarHelper();  // Kills the process.

  // As GrammarCompiler::compile(), or throws Lost. Nothing if the terms stopped it.
  std::optional<std::string> compile(const std::string& structural_tag, const CompileTerms& terms);

 private:
  // False if it had to interrupt the compile.
  bool await_answer(const CompileTerms& terms);

  pid_t pid_ = 0;
  Descriptor socket_;
  std::string unsent_;  // The vocabulary, until it has been sent with the first grammar.
};

}  // namespace baton::model
