// The syntax tree of a Jinja template.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/text/template/jinja/builtins.hpp"
#include "model/text/template/jinja/value.hpp"

namespace baton::model::jinja {

struct Expression {
  // The comments list each kind's operands.
  enum class Kind : std::uint8_t {
    constant,
    variable,
    list,         // Items.
    tuple,        // Items.
    dict,         // Key, value, key, value...
    attribute,    // Object.
    subscript,    // Object, key.
    slice,        // Object, start, stop, step.
    call,         // Function, arguments.
    builtin,      // Subject of the filter or test, arguments.
    arithmetic,   // Left, right.
    comparison,   // Two or more, as in `a < b <= c`.
    logical_not,  // Operand.
    logical_and,  // Left, right.
    logical_or,   // Left, right.
    conditional,  // Value, condition, alternative.
  };

  Kind kind = Kind::constant;
  std::vector<Expression> operands;
  // The variable, the attribute, the operators, or the keywords of the last arguments.
  std::vector<std::string> names;
  Value constant;
  const Builtin* builtin = nullptr;
  int height = 1;  // Of the tree from here down.
};

struct Statement;
using Block = std::vector<Statement>;

// `name`, `first, second` or `space.attribute`.
struct Target {
  std::vector<std::string> names;
  bool unpacks = false;
  std::optional<std::string> attribute;
};

// Plain text too, as a constant.
struct Print {
  Expression value;
};

struct If {
  struct Branch {
    int line;
    Expression condition;
    Block body;
  };

  std::vector<Branch> branches;
  Block otherwise;
};

struct For {
  Target target;
  Expression items;
  std::optional<Expression> condition;
  Block body;
  Block otherwise;
};

struct Set {
  Target target;
  Expression value;
};

// The block forms of set and filter, and generation: renders a body, filters it, and assigns or prints it.
struct Capture {
  // The variable through which `value` reads the body's text. No template can spell it.
  static constexpr const char* body_variable = "captured text";

  std::optional<Target> target;
  Expression value;
  Block body;
};

struct Macro {
  struct Parameter {
    std::string name;
    std::optional<Expression> fallback;
  };

  std::string name;
  std::vector<Parameter> parameters;
  Block body;
};

// How a statement ends. As a statement of its own, it is `break` or `continue`.
enum class Flow : std::uint8_t { next_statement, next_round, leave_loop };

struct Statement {
  using Action = std::variant<Print, If, For, Set, Capture, Macro, Flow>;

  int line;
  Action action;
};

}  // namespace baton::model::jinja
