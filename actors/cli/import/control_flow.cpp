// Lists, pipelines, conditions and loops. A condition that the text decides is followed as a shell would. Any
// other condition is guessed, and the branch that is not taken is still searched for launches.
#include <algorithm>
#include <utility>

#include "actors/cli/import/arithmetic.hpp"
#include "actors/cli/import/interpreter.hpp"

namespace baton::sglang {
namespace {

using Basis = Outcome::Basis;

constexpr std::size_t most_passes = 1024;
// A loop that sleeps and launches nothing only waits for a server. Its later passes add nothing.
constexpr std::size_t most_waiting_passes = 16;

// After ROLE="", a script that reads its own options, as in `--role) ROLE=$2`, gets a role from there.
void forget_empty_inputs(Variables& variables) {
  Words inputs;
  for (const auto& [name, variable] : variables.all()) {
    if (is_input_name(name) && variable.values == Words{""}) inputs.push_back(name);
  }
  for (const Word& name : inputs) variables.unset(name);
}

}  // namespace

Outcome Interpreter::run(const Command& command) {
  if (command.kind != Command::Kind::list && command.kind != Command::Kind::shebang) place_ = command.place;
  if (++depth_ > 2 * most_nesting) place_.fail("the commands nest too deeply");
  spend(128);
  Text input = command.input ? input_of(*command.input) : Text{.place = command.place};
  const Word path = command.output_file ? expand_word(*command.output_file, *this) : "";
  Word printed;
  Text* const outer_input = input_;
  Word* const outer_output = output_;
  if (command.input) input_ = &input;
  if (command.output_file) output_ = &printed;

  Outcome outcome = run_unredirected(command);
  outcome.is_true ^= command.is_negated;

  input_ = outer_input;
  output_ = outer_output;
  const bool is_file = !path.empty() && !whole_number(path) && !path.starts_with("/dev/");
  if (is_file && !printed.empty() && !is_unknown(printed)) {
    written_files_[file_name(path)] = {printed, input.place};
  }
  --depth_;
  return outcome;
}

Outcome Interpreter::run_unredirected(const Command& command) {
  switch (command.kind) {
    case Command::Kind::simple:
      return run_simple(command);
    case Command::Kind::list:
      return run_list(command);
    case Command::Kind::pipeline:
      return run_pipeline(command);
    case Command::Kind::subshell: {
      Shell copy = copy_of_shell();
      return in_shell(copy, [&] { return run(command.parts.front()); });
    }
    case Command::Kind::test: {
      Words words;
      for (const std::string& written : command.words) words.push_back(expand_word(written, *this));
      return evaluate_test(words, inputs_, findings_.choices);
    }
    case Command::Kind::arithmetic: {
      const auto number = calculate(expand_word(command.words.front(), *this), variables());
      return number ? Outcome{*number != 0} : assumed_success;
    }
    case Command::Kind::branch:
      return run_branch(command);
    case Command::Kind::loop:
      return run_loop(command);
    case Command::Kind::each:
      return run_each(command);
    case Command::Kind::cases:
      return run_cases(command);
    case Command::Kind::function:
      shell_->functions[command.words.front()] = command.body;
      break;
    case Command::Kind::shebang:
      break;
  }
  return {};
}

Outcome Interpreter::run_list(const Command& list) {
  Outcome outcome;
  for (const Command& command : list.parts) {
    if (flow_ == Flow::on) outcome = run_joined(command, outcome);
  }
  return outcome;
}

Outcome Interpreter::run_joined(const Command& command, Outcome before) {
  if (command.joint == Command::Joint::always) return run(command);
  const bool is_due = before.is_true == (command.joint == Command::Joint::if_true);
  if (before.basis == Basis::known) return is_due ? run(command) : before;
  if (!is_due) {
    if (before.basis == Basis::guess) attempt_aside(command, copy_of_shell());
    return before;
  }
  const Outcome outcome = attempt(command, condition_).value_or(assumed_success);
  return {outcome.is_true, std::max(outcome.basis, before.basis)};
}

Outcome Interpreter::run_pipeline(const Command& pipeline) {
  Text* const outer_input = input_;
  Word* const outer_output = output_;
  Text passed;
  for (const Command& part : pipeline.parts) {
    Word printed;
    output_ = &part == &pipeline.parts.back() ? outer_output : &printed;
    Shell copy = copy_of_shell();
    in_shell(copy, [&] { return run(part); });
    passed = {printed, part.input ? part.input->place : part.place};
    input_ = &passed;
  }
  input_ = outer_input;
  output_ = outer_output;
  return assumed_success;
}

// Runs a command that may not have run in the real script. The commands after it may have run, so it is not
// allowed to leave a loop, a function or the script. Returns None if the command only leads to an exit.
std::optional<Outcome> Interpreter::attempt(const Command& command, std::string_view condition) {
  const int failures = failures_;
  const std::size_t launches = findings_.launches.size();
  const std::string_view outer_condition = std::exchange(condition_, condition);
  Word printed;
  Word* const outer_output = std::exchange(output_, &printed);
  ++guesses_;
  const Outcome outcome = run(command);
  output_ = outer_output;
  condition_ = outer_condition;
  if (!printed.empty()) print(has_unknown(printed) ? printed : unknown("$(if " + printed + ")"));
  const bool exits =
      std::exchange(flow_, Flow::on) == Flow::leave_shell || std::exchange(failures_, failures) > failures;
  return exits && findings_.launches.size() == launches ? std::nullopt : std::optional(outcome);
}

bool Interpreter::attempt_or_undo(const Command& command, std::string_view condition) {
  if (command.parts.empty()) return true;
  Shell before = copy_of_shell();
  if (attempt(command, condition)) return true;
  *shell_ = std::move(before);
  return false;
}

// Runs the command in a copy of the shell, so that only its launches count.
void Interpreter::attempt_aside(const Command& command, Shell shell) {
  const std::size_t launches = findings_.launches.size();
  const std::size_t warnings = findings_.warnings.size();
  Word* const outer_output = std::exchange(output_, nullptr);
  in_shell(shell, [&] { return attempt(command, if_taken_as_true).value_or(Outcome{}); });
  output_ = outer_output;
  if (findings_.launches.size() == launches) findings_.warnings.resize(warnings);
}

Outcome Interpreter::run_branch(const Command& branch) {
  const Outcome condition = run(branch.parts[0]);
  const Command& taken = branch.parts[condition.is_true ? 1 : 2];
  const Command& other = branch.parts[condition.is_true ? 2 : 1];
  if (flow_ != Flow::on) return condition;
  if (condition.basis == Basis::known) return run(taken);
  const bool tries_other = condition.basis == Basis::guess && !other.parts.empty();
  Shell before = tries_other ? copy_of_shell() : Shell{};
  const bool goes_on = attempt_or_undo(taken, if_taken_as_true);
  if (tries_other && goes_on) attempt_aside(other, std::move(before));
  if (tries_other && !goes_on) attempt_or_undo(other, condition_);
  return assumed_success;
}

Outcome Interpreter::run_cases(const Command& cases) {
  const Word subject = expand_word(cases.words.front(), *this);
  for (const Command& arm : cases.parts) {
    Words patterns;
    for (const std::string& written : arm.words) patterns.push_back(expand_word(written, *this));
    const auto fits = [&](const Word& pattern) { return matches_pattern(subject, pattern); };
    if (!has_unknown(subject)) {
      if (std::ranges::any_of(patterns, fits)) return run(arm);
    } else if (std::ranges::count(patterns, "*") > 0) {
      attempt_or_undo(arm, if_taken_as_true);
    } else if (!is_unknown(subject) || patterns.empty()) {
      attempt_aside(arm, copy_of_shell());
    } else if (patterns.front().starts_with('-')) {
      forget_empty_inputs(variables());
      spend(variables().bytes());
    } else {
      // A role's name is the best of its aliases, since it may be passed on. Each host's name counts.
      const bool names_hosts = matches(lower_case(as_written(subject)), "*host* *nodename*");
      const auto is_role = [](const Word& pattern) { return is_one_of(pattern, {"prefill", "decode"}); };
      std::stable_partition(patterns.begin(), patterns.end(), is_role);
      if (!names_hosts) patterns.resize(1);
      for (const Word& pattern : patterns) findings_.choices.push_back({subject, pattern});
    }
  }
  return has_unknown(subject) ? assumed_success : Outcome{};
}

// False if the loop ends with this pass.
bool Interpreter::run_pass(const Command& body, std::size_t pass) {
  const int sleeps = sleeps_;
  const std::size_t launches = findings_.launches.size();
  run(body);
  const bool goes_on = flow_ == Flow::on || flow_ == Flow::next_pass;
  if (flow_ == Flow::next_pass || flow_ == Flow::leave_loop) flow_ = Flow::on;
  const bool only_waits = sleeps_ > sleeps && findings_.launches.size() == launches;
  return goes_on && pass + 1 < (only_waits ? most_waiting_passes : most_passes);
}

Outcome Interpreter::run_each(const Command& loop) {
  Words values;
  for (const std::string& written : std::span(loop.words).subspan(1)) {
    for (Word& value : expand_words(written, *this)) values.push_back(std::move(value));
  }
  const std::string_view outer_condition = condition_;
  if (values.size() == 1 && is_unknown(values.front())) condition_ = once_for_unknown_values;
  for (std::size_t pass = 0; pass < values.size(); ++pass) {
    variables().set(loop.words.front(), values[pass]);
    variables().use(loop.words.front());
    if (!run_pass(loop.parts.front(), pass)) break;
  }
  condition_ = outer_condition;
  return {};
}

// If the text does not decide the condition, one pass stands for all.
Outcome Interpreter::run_loop(const Command& loop) {
  for (std::size_t pass = 0;; ++pass) {
    const std::size_t launches = findings_.launches.size();
    const Outcome condition = run(loop.parts[0]);
    if (!condition.is_true || flow_ != Flow::on) break;
    if (condition.basis != Basis::known) {
      // A command that is restarted whenever it ends surely runs, so its launch is not conditional.
      const std::vector<Command>& tests = loop.parts[0].parts;
      const bool is_endless = tests.size() == 1 && is_one_of(join(tests[0].words), {"true", ":"});
      if (pass == 0) attempt(loop.parts[1], is_endless ? condition_ : once_for_unknown_values);
      break;
    }
    if (!run_pass(loop.parts[1], pass)) break;
    if (loop.parts.size() > 2) run(loop.parts[2]);
    // The same holds for a command that the next pass starts exactly as this pass did.
    const std::vector<Launch>& all = findings_.launches;
    const auto is_repeat = [&](const Launch& last, const Launch& previous) {
      return last.arguments == previous.arguments && last.surroundings.host == previous.surroundings.host;
    };
    if (pass == 1 && all.size() == launches + 1 && launches > 0 && is_repeat(all.back(), all[launches - 1])) {
      findings_.launches.pop_back();
      follows_launch_ = false;
      break;
    }
  }
  return {};
}

}  // namespace baton::sglang
