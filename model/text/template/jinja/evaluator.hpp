// Evaluates Jinja expressions, and counts the work that one rendering does.
#pragma once

#include <cstddef>
#include <memory>

#include "model/text/template/jinja/limits.hpp"
#include "model/text/template/jinja/syntax.hpp"

namespace baton::model::jinja {

// The template, each round of a loop, and each call of a macro have variables of their own.
struct Scope {
  std::shared_ptr<const Scope> parent;
  Dict variables;

  Value find(std::string_view name) const;
};

class Evaluator {
 public:
  Value evaluate(const Expression& expression, const Scope& scope);

  // These throw TemplateError past the limits.
  void spend(std::size_t steps);
  [[nodiscard]] Descent descend() { return {depth_, max_recursion}; }

 private:
  Value compute(const Expression& expression, const Scope& scope);
  List evaluate_all(const Expression& expression, const Scope& scope);
  Value evaluate_dict(const Expression& dict, const Scope& scope);
  Value evaluate_strict(const Expression& expression, const Scope& scope);
  Value evaluate_call(const Expression& call, const Scope& scope);
  bool evaluate_comparison(const Expression& chain, const Scope& scope);

  std::size_t steps_ = 0;
  int depth_ = 0;
};

}  // namespace baton::model::jinja
