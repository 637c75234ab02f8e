// Simple commands: assignments, calls of functions, and the shell's own commands.
#include <algorithm>
#include <utility>

#include "actors/cli/import/interpreter.hpp"
#include "actors/cli/import/text_operators.hpp"

namespace baton::sglang {
namespace {

constexpr std::ptrdiff_t most_calls_of_itself = 2;

void restore(Variables& variables, const std::map<std::string, std::optional<Variable>>& hidden) {
  for (const auto& [name, variable] : hidden) {
    variables.unset(name);
    if (variable) variables.at(name) = *variable;
  }
}

std::optional<Variable> copy_of(const Variables& variables, const std::string& name) {
  const auto found = variables.all().find(name);
  return found != variables.all().end() ? std::optional(found->second) : std::nullopt;
}

bool is_builtin(const Word& name) {
  return is_one_of(name, {"[",     "test",   "false", "exit", "return",  "break",     "continue",
                          "unset", "set",    "shift", "read", "mapfile", "readarray", "let",
                          "eval",  "source", ".",     "cd",   "pushd",   "popd"});
}

}  // namespace

Outcome Interpreter::run_simple(const Command& command) {
  const auto program = std::ranges::find_if_not(command.words, is_shell_assignment);
  if (program == command.words.end()) {
    const bool has_program = std::ranges::any_of(command.words, [](const std::string& written) {
      return written.find("$(") != written.npos || written.find('`') != written.npos;
    });
    for (const std::string& written : command.words) assign(written);
    if (!command.words.empty()) follows_launch_ = false;
    return has_program ? assumed_success : Outcome{};
  }
  if (is_one_of(*program, {"export", "declare", "typeset", "readonly", "local"})) {
    declare({program, command.words.end()});
    follows_launch_ = false;
    return {};
  }
  Words settings;
  for (const std::string& written : std::span(command.words.begin(), program)) {
    settings.push_back(expand_word(written, *this));
  }
  Words words;
  for (const std::string& written : std::span(program, command.words.end())) {
    for (Word& word : expand_words(written, *this)) words.push_back(std::move(word));
  }
  // In `main "$@"`, the function's arguments are as unknown as the script's.
  const bool passes_all =
      is_one_of(command.words.back(), {"$@", "\"$@\""}) && variables().use(arguments_name) == nullptr;
  return words.empty() ? Outcome{} : run_words(settings, words, passes_all && words.size() == 1);
}

void Interpreter::assign(std::string_view written) {
  const std::string name = expand_assignment(written, *this);
  // In scripts, names in lower case are mostly counters and flags of their own.
  if (condition_ == if_taken_as_true && name != lower_case(name)) {
    warn(place_, name + " is set " + std::string(if_taken_as_true));
  }
}

void Interpreter::declare(std::span<const std::string> written) {
  const auto has_option = [&](const char* pattern) {
    return std::ranges::any_of(written, [&](const std::string& word) { return matches(word, pattern); });
  };
  if (has_option("-*[fFp]*")) return;
  const bool is_local =
      !hidden_.empty() && !is_one_of(written[0], {"export", "readonly"}) && !has_option("-*g*");
  const bool has_text_keys = has_option("-*A*");
  const bool is_array = has_option("-*[aA]*");
  for (const std::string& word : written.subspan(1)) {
    const std::string name(leading_name(word));
    if (name.empty()) {  // As in `export $SETTINGS`.
      for (const Word& setting : expand_words(word, *this)) variables().assign(setting);
      continue;
    }
    if (is_local) hidden_.back().try_emplace(name, copy_of(variables(), name));
    if (is_array) variables().at(name) = {.is_array = true, .has_text_keys = has_text_keys};
    if (is_shell_assignment(word)) assign(word);
    if (is_local && word == name && !is_array) variables().set(name, "");
    if (is_local) variables().use(name);
  }
}

// `settings` are the NAME=VALUE before the command, which hold for it alone.
Outcome Interpreter::run_words(const Words& settings, const Words& words, bool keeps_arguments) {
  const auto function = shell_->functions.find(words.front());
  const bool prints_to_variable = words.size() > 3 && words[0] == "printf" && words[1] == "-v";
  if (function == shell_->functions.end() && !is_builtin(words.front()) && !prints_to_variable) {
    Words all = settings;
    all.insert(all.end(), words.begin(), words.end());
    const Outcome outcome = run_program(all);
    if (words.front() == "exec" && words.size() > 1) flow_ = Flow::leave_shell;
    return outcome;
  }
  follows_launch_ = false;
  const std::shared_ptr<const Command> body =
      function != shell_->functions.end() ? function->second : nullptr;
  std::map<std::string, std::optional<Variable>> hidden;
  for (const Word& setting : settings) {
    const std::string name(leading_name(setting));
    hidden.try_emplace(name, copy_of(variables(), name));
    variables().assign(setting);
  }
  const Arguments arguments = keeps_arguments ? Arguments() : std::span(words).subspan(1);
  const Outcome outcome =
      body ? call(words.front(), arguments, [&] { return run(*body); }) : run_builtin(words);
  restore(variables(), hidden);
  return outcome;
}

// Runs a function or a file. Without `arguments`, $1 stays what it is.
Outcome Interpreter::call(const std::string& name, Arguments arguments, const Action& body) {
  if (std::ranges::count(calls_, name) >= most_calls_of_itself) return assumed_success;
  const int guesses = guesses_;
  calls_.push_back(name);
  hidden_.emplace_back();
  if (arguments) {
    hidden_.back()[arguments_name] = copy_of(variables(), arguments_name);
    variables().at(arguments_name) = Variable::array_of(*arguments);
  }
  const Outcome outcome = body();
  if (flow_ != Flow::leave_shell) flow_ = Flow::on;
  restore(variables(), hidden_.back());
  hidden_.pop_back();
  calls_.pop_back();
  return guesses_ > guesses && outcome.basis == Outcome::Basis::known ? assumed_success : outcome;
}

Outcome Interpreter::run_builtin(const Words& words) {
  const Word& name = words.front();
  const std::span rest = std::span(words).subspan(1);
  if (name == "false") return {false};
  if (name == "test") return evaluate_test(rest, inputs_, findings_.choices);
  if (name == "[")
    return evaluate_test(rest.first(rest.size() - (words.back() == "]" ? 1 : 0)), inputs_, findings_.choices);
  if (is_one_of(name, {"exit", "return", "break", "continue"})) return change_flow(words);
  if (is_one_of(name, {"read", "mapfile", "readarray"})) return read_line(words);
  if (is_one_of(name, {"cd", "pushd", "popd"})) return change_folder(words);
  if (is_one_of(name, {"set", "shift"})) set_arguments(words);
  if (name == "eval") return run_script({join(rest), place_});
  if (name == "let")
    return run({.kind = Command::Kind::arithmetic, .place = place_, .words = {join(rest, ",")}});
  if (name == "printf") {  // With -v NAME.
    Words printing = {name};
    printing.insert(printing.end(), words.begin() + 3, words.end());
    variables().set(words[2],
                    output_of_tool(printing, std::nullopt, *this).value_or(unknown("$" + words[2])));
  }
  if (name == "unset") {
    for (const Word& variable : rest) variables().unset(variable);
  }
  if (!is_one_of(name, {"source", "."}) || rest.empty()) return {};
  if (const Text* found = open_file(rest.front())) {
    const Text file = *found;
    return call(file_name(rest.front()), rest.size() > 1 ? Arguments(rest.subspan(1)) : std::nullopt, [&] {
      // `declare` in a sourced file makes no local variable.
      const Outcome outcome = run_file(file);
      std::erase_if(hidden_.back(), [](const auto& hidden) { return hidden.first != arguments_name; });
      return outcome;
    });
  }
  if (!matches(rest.front(), "*activate *conda.sh")) expect_file(place_, rest.front());
  return assumed_success;
}

Outcome Interpreter::change_flow(const Words& words) {
  const std::int64_t status = words.size() > 1 ? whole_number(words[1]).value_or(0) : 0;
  if (words[0] == "break") flow_ = Flow::leave_loop;
  if (words[0] == "continue") flow_ = Flow::next_pass;
  if (words[0] == "return") flow_ = Flow::leave_function;
  if (words[0] == "exit" && status == 0) flow_ = Flow::leave_shell;
  // The pasted cluster did start, so its script did not end with an error. If the script seems to, a guess
  // was wrong.
  if (words[0] == "exit" && status != 0) ++failures_;
  return words.size() > 1 && has_unknown(words[1]) ? assumed_success : Outcome{status == 0};
}

// `cd`, `pushd` and `popd`. The pasted cluster did start, so the folder existed.
Outcome Interpreter::change_folder(const Words& words) {
  Surroundings& around = shell_->surroundings;
  Words& pushed = shell_->pushed_folders;
  const Word before = around.folder;
  Word path = words.size() > 1 ? words.back() : "~";
  spend(before.size() + path.size());
  if (words.front() == "pushd") pushed.push_back(before);
  if (words.front() == "popd") {
    if (pushed.empty()) return assumed_success;
    around.folder.clear();
    path = pushed.back();
    pushed.pop_back();
  } else if (path == "-") {
    around.folder.clear();
    path = shell_->last_folder;
  }
  if (!path.empty() || around.folder.empty()) around.enter(path);
  shell_->last_folder = before;
  return {};
}

// `read -r NAME...`, `read -a ARRAY` and `mapfile -t ARRAY`.
Outcome Interpreter::read_line(const Words& words) {
  const bool reads_lines = words.front() != "read";
  bool fills_array = reads_lines;
  bool reads_all = reads_lines;
  Words names;
  for (std::size_t index = 1; index < words.size(); ++index) {
    if (!words[index].starts_with('-')) names.push_back(words[index]);
    reads_all |= matches(words[index], "-d -rd");
    fills_array |= matches(words[index], "-*a");
    if (matches(words[index], "-[dnNpu] -r[dp] -s[p]") || (!reads_lines && words[index] == "-t")) ++index;
  }
  if (input_ == nullptr || is_unknown(join(split(input_->text, "\n")))) {
    for (const Word& name : names) variables().unset(name);
    return assumed_success;
  }
  if (input_->text.empty() || names.empty()) return {false};
  spend(input_->text.size());
  const std::size_t end = reads_all ? Word::npos : input_->text.find('\n');
  const bool has_separators = variables().use("IFS") != nullptr;
  const Word separators = reads_lines ? "\n" : has_separators ? variables().value_of("IFS") : " \t";
  const Words fields = split(input_->text.substr(0, end), separators);
  input_->text.erase(0, end == Word::npos ? end : end + 1);
  if (fills_array) variables().at(names.front()) = Variable::array_of(fields);
  for (std::size_t index = 0; index < names.size() && !fills_array; ++index) {
    const std::span rest = std::span(fields).subspan(std::min(index, fields.size()));
    const bool takes_all = index + 1 == names.size() || rest.empty();
    variables().set(names[index], join(takes_all ? rest : rest.first(1), separators.substr(0, 1)));
    variables().use(names[index]);
  }
  return {};
}

// `set -- WORD...` and `shift [COUNT]`.
void Interpreter::set_arguments(const Words& words) {
  if (words.front() == "set") {
    if (words.size() < 2 || words[1] != "--") return;
    variables().at(arguments_name) = Variable::array_of(std::span(words).subspan(2));
  } else if (const Variable* arguments = variables().use(arguments_name)) {
    const std::size_t count = words.size() > 1 ? whole_number(words[1]).value_or(1) : 1;
    const std::span rest = std::span(arguments->values).subspan(std::min(count, arguments->values.size()));
    for (const Word& argument : rest) spend(sizeof(argument) + argument.size());
    variables().at(arguments_name) = Variable::array_of(rest);
  }
}

}  // namespace baton::sglang
