#include "model/text/template/jinja/interpreter.hpp"

#include <algorithm>
#include <deque>

#include "model/text/template/jinja/access.hpp"
#include "model/text/template/jinja/evaluator.hpp"
#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/printing.hpp"

namespace baton::model::jinja {
namespace {

using SharedScope = std::shared_ptr<Scope>;

// Making a scope with its loop variable, or a namespace, costs about as much as this many expressions.
constexpr std::size_t steps_per_scope = 8;

SharedScope make_scope(std::shared_ptr<const Scope> parent, Dict variables = {}) {
  return std::make_shared<Scope>(Scope{std::move(parent), std::move(variables)});
}

void assign(const Target& target, const Value& value, Scope& scope) {
  if (target.attribute) {
    set_entry(scope.find(target.names.front()).attributes(), Value(*target.attribute), value);
    return;
  }
  const List parts = target.unpacks ? iterate(value) : List{value};
  if (parts.size() != target.names.size()) {
    fail("cannot unpack {} values into {} names", parts.size(), target.names.size());
  }
  for (std::size_t index = 0; index < parts.size(); ++index) {
    set_entry(scope.variables, Value(target.names[index]), parts[index]);
  }
}

Value loop_variable(const List& items, std::size_t index) {
  Dict fields;
  const auto add = [&](const char* name, const Value& value) { fields.emplace_back(Value(name), value); };
  const std::size_t remaining = items.size() - index;
  add("index0", Value::count(index));
  add("index", Value::count(index + 1));
  add("first", Value(index == 0));
  add("last", Value(remaining == 1));
  add("length", Value::count(items.size()));
  add("revindex", Value::count(remaining));
  add("revindex0", Value::count(remaining - 1));
  if (index > 0) add("previtem", items[index - 1]);
  if (remaining > 1) add("nextitem", items[index + 1]);
  return Value(std::move(fields));
}

// The arguments that were given, by the names of their parameters.
Dict name_arguments(const Macro& macro, Arguments arguments) {
  if (arguments.positional.size() > macro.parameters.size()) fail("too many arguments for '{}'", macro.name);
  const auto unfilled = macro.parameters.begin() + std::ssize(arguments.positional);
  for (const auto& entry : arguments.named) {
    const std::string& keyword = entry.first.string();
    const auto is_named = [&](const Macro::Parameter& parameter) { return parameter.name == keyword; };
    if (std::none_of(unfilled, macro.parameters.end(), is_named)) {
      fail("'{}' takes no further argument '{}'", macro.name, keyword);
    }
  }
  for (std::size_t index = 0; index < arguments.positional.size(); ++index) {
    arguments.named.emplace_back(Value(macro.parameters[index].name), arguments.positional[index]);
  }
  return std::move(arguments.named);
}

class Interpreter {
 public:
  std::string run(const Block& program, Dict variables) {
    try {
      return capture(program, make_scope(make_scope(nullptr, globals()), std::move(variables)));
    } catch (const RaisedByTemplate&) {
      throw;
    } catch (const TemplateError& error) {
      fail("line {} of the chat template: {}", line_, error.what());
    }
  }

 private:
  Dict globals() {
    Dict functions;
    for (const Builtin& builtin : global_functions()) {
      const auto call = [&builtin](Arguments arguments) { return builtin.call({}, std::move(arguments)); };
      functions.emplace_back(Value(builtin.name), Value::of_function(call));
    }
    const auto make_namespace = [this](const Arguments& arguments) {
      evaluator_.spend(steps_per_scope);
      return Value::of_attributes(namespaces_.emplace_back(collect_entries(arguments)));
    };
    functions.emplace_back(Value("namespace"), Value::of_function(make_namespace));
    return functions;
  }

  std::string capture(const Block& block, const SharedScope& scope) {
    std::string outer = std::exchange(output_, {});
    held_bytes_ += outer.size();
    execute(block, scope);
    held_bytes_ -= outer.size();
    return std::exchange(output_, std::move(outer));
  }

  void print(const Value& value) {
    const std::string text = to_text(value);
    check_text_bytes(held_bytes_ + output_.size() + text.size());
    output_ += text;
  }

  Flow execute(const Block& block, const SharedScope& scope) {
    const Descent descent = evaluator_.descend();
    for (const Statement& statement : block) {
      line_ = statement.line;
      const Flow flow =
          std::visit([&](const auto& action) { return perform(action, scope); }, statement.action);
      if (flow != Flow::next_statement) return flow;
    }
    return Flow::next_statement;
  }

  static Flow perform(Flow flow, const SharedScope& /*scope*/) { return flow; }

  Flow perform(const Print& statement, const SharedScope& scope) {
    print(evaluator_.evaluate(statement.value, *scope));
    return Flow::next_statement;
  }

  Flow perform(const If& statement, const SharedScope& scope) {
    for (const If::Branch& branch : statement.branches) {
      line_ = branch.line;
      if (evaluator_.evaluate(branch.condition, *scope).is_true()) return execute(branch.body, scope);
    }
    return execute(statement.otherwise, scope);
  }

  Flow perform(const For& loop, const SharedScope& scope) {
    const List items = items_of(loop, scope);
    bool has_finished_a_round = false;
    for (std::size_t index = 0; index < items.size(); ++index) {
      const SharedScope round = start_round(loop, items[index], scope);
      set_entry(round->variables, Value("loop"), loop_variable(items, index));
      const Flow flow = execute(loop.body, round);
      if (flow == Flow::leave_loop) break;
      if (flow == Flow::next_statement) has_finished_a_round = true;
    }
    // Jinja also takes the `else` when `break` or `continue` cut every round short.
    return has_finished_a_round ? Flow::next_statement : execute(loop.otherwise, make_scope(scope));
  }

  List items_of(const For& loop, const SharedScope& scope) {
    List items = iterate(evaluator_.evaluate(loop.items, *scope));
    evaluator_.spend(items.size());
    if (!loop.condition) return items;
    const Expression& condition = *loop.condition;
    std::erase_if(items, [&](const Value& item) {
      return !evaluator_.evaluate(condition, *start_round(loop, item, scope)).is_true();
    });
    return items;
  }

  SharedScope start_round(const For& loop, const Value& item, const SharedScope& scope) {
    evaluator_.spend(steps_per_scope);
    SharedScope round = make_scope(scope);
    assign(loop.target, item, *round);
    return round;
  }

  Flow perform(const Set& statement, const SharedScope& scope) {
    assign(statement.target, evaluator_.evaluate(statement.value, *scope), *scope);
    return Flow::next_statement;
  }

  Flow perform(const Capture& statement, const SharedScope& scope) {
    const Value text(capture(statement.body, make_scope(scope)));
    const Scope with_text{scope, {{Value(Capture::body_variable), text}}};
    const Value value = evaluator_.evaluate(statement.value, with_text);
    if (statement.target) {
      assign(*statement.target, value, *scope);
    } else {
      print(value);
    }
    return Flow::next_statement;
  }

  Flow perform(const Macro& macro, const SharedScope& scope) {
    // The scope holds the macro, so the macro must not own the scope.
    const auto call = [this, &macro, home = std::weak_ptr(scope)](Arguments arguments) {
      if (home.expired()) fail("'{}' is called after the block that defines it has ended", macro.name);
      return call_macro(macro, make_scope(home.lock(), name_arguments(macro, std::move(arguments))));
    };
    set_entry(scope->variables, Value(macro.name), Value::of_function(call));
    return Flow::next_statement;
  }

  Value call_macro(const Macro& macro, const SharedScope& scope) {
    evaluator_.spend(steps_per_scope);
    for (const auto& [name, fallback] : macro.parameters) {
      if (find_entry(scope->variables, name) != nullptr) continue;
      Value value = fallback ? evaluator_.evaluate(*fallback, *scope) : Value::undefined(name);
      scope->variables.emplace_back(Value(name), std::move(value));
    }
    const int calling_line = line_;
    Value text(capture(macro.body, scope));
    line_ = calling_line;
    return text;
  }

  Evaluator evaluator_;
  std::deque<Dict> namespaces_;
  std::string output_;          // Of the innermost macro or captured block.
  std::size_t held_bytes_ = 0;  // The size of the output so far of the enclosing macros and blocks.
  int line_ = 1;
};

}  // namespace

std::string interpret(const Block& program, Dict variables) {
  return Interpreter().run(program, std::move(variables));
}

}  // namespace baton::model::jinja
