#include "actors/cli/import/interpreter.hpp"

#include <algorithm>
#include <utility>

#include "actors/cli/import/unit.hpp"

namespace baton::sglang {
namespace {

// The limit on work, in bytes that are read, expanded or copied. This much takes about a second.
constexpr std::size_t most_work = 64 << 20;

// How many folders and names two paths share at their ends.
std::size_t common_ending(const Word& left, const Word& right) {
  const Words lefts = split(left, "/");
  const Words rights = split(right, "/");
  return std::mismatch(lefts.rbegin(), lefts.rend(), rights.rbegin(), rights.rend()).first - lefts.rbegin();
}

}  // namespace

Findings Interpreter::read(const Text& script, Shell& shell) {
  shell_ = &shell;
  place_ = script.place;
  for (const Choice& choice : assumed_) {
    const bool names_host = matches(as_written(choice.unknown), "$(hostname* $HOSTNAME $SLURMD_NODENAME");
    if (names_host) shell.surroundings.host = choice.value;
  }
  run_file(script);
  // A script may leave it to others to run the files that it writes, or to call its functions.
  for (const auto& [name, file] : std::map(written_files_)) {
    if (opened_files_.contains(name) || !matches(name, "*.sh *.service *.sbatch *.slurm") ||
        !may_launch(file.text))
      continue;
    Shell fresh;
    const Text& text = file;
    in_shell(fresh, [&] { return run_file(text); });
  }
  if (!findings_.launches.empty()) return findings_;
  condition_ = "in a function that nothing calls";
  for (const auto& function : shell.functions) {
    Shell copy = copy_of_shell();
    in_shell(copy, [&] { return call(function.first, std::nullopt, [&] { return run(*function.second); }); });
  }
  return findings_;
}

Outcome Interpreter::run_file(const Text& file) {
  spend(file.text.size() + variables().bytes());
  const Units units = read_units(file.text, file.place, variables());
  for (const auto& [where, path] : units.variable_files) expect_file(where, path);
  for (const Service& service : units.services) {
    Shell own{.surroundings = {.environment = service.environment, .host = shell_->surroundings.host}};
    own.surroundings.enter(service.folder);
    place_ = service.place;
    if (!service.words.empty()) in_shell(own, [&] { return run_program(service.words); });
  }
  variables() = units.environment;
  return run_script({units.other_lines, file.place});
}

Outcome Interpreter::run_script(const Text& script) {
  spend(script.text.size());
  const Command commands = parse_shell(script.text, script.place);
  const Place outer_place = place_;
  const std::string_view outer_condition = condition_;
  Outcome outcome;
  for (const Command& command : commands.parts) {
    // One text may hold several scripts, and lines from several terminals.
    const bool starts_anew = command.kind == Command::Kind::shebang || command.prompt_host;
    if (starts_anew) condition_ = outer_condition;
    if (starts_anew && flow_ == Flow::leave_shell) flow_ = Flow::on;
    if (flow_ != Flow::on) continue;
    const bool is_elsewhere = command.prompt_host && *command.prompt_host != shell_->surroundings.prompt_host;
    if (depth_ == 0 && calls_.empty() && (command.kind == Command::Kind::shebang || is_elsewhere))
      shell_->surroundings.enter("");
    shell_->surroundings.prompt_host =
        command.prompt_host.value_or(depth_ > 0 ? shell_->surroundings.prompt_host : "");
    outcome = run_joined(command, outcome);
    if (flow_ != Flow::leave_shell || command.kind != Command::Kind::simple || depth_ > 0) continue;
    // A bare `exit` or `exec` may be the end of one pasted script, or of an ssh session.
    flow_ = Flow::on;
    const bool ends_session =
        command.words.front() == "exit" && assumed_.empty() && !shell_->surroundings.host.empty();
    if (ends_session) {
      shell_->surroundings.host.clear();
      shell_->surroundings.enter("");
    }
    if (!ends_session && command.words.front() == "exit") condition_ = "after an exit, which was passed over";
  }
  place_ = outer_place;
  condition_ = outer_condition;
  return outcome;
}

Outcome Interpreter::in_shell(Shell& shell, const Action& action) {
  Shell* const outer = std::exchange(shell_, &shell);
  hidden_.emplace_back();
  const Outcome outcome = action();
  hidden_.pop_back();
  shell_ = outer;
  flow_ = Flow::on;
  return outcome;
}

Shell Interpreter::copy_of_shell() {
  const Surroundings& around = shell_->surroundings;
  spend(variables().bytes() / 4 +
        sizeof(Word) * (shell_->functions.size() + around.mounts.size() + around.ports.size()));
  for (const Word& folder : shell_->pushed_folders) spend(sizeof(Word) + folder.size());
  spend(around.folder.size() + shell_->last_folder.size());
  return *shell_;
}

Word Interpreter::output_of(std::string_view script) {
  if (trim(script).starts_with('#') && script.find('\n') == script.npos) return {};  // `# a comment`
  const std::string text = skip(script, "<") ? "cat " + std::string(script) : std::string(script);
  Word printed;
  Word* const outer = std::exchange(output_, &printed);
  Shell copy = copy_of_shell();
  ++depth_;
  in_shell(copy, [&] { return run_script({text, place_}); });
  --depth_;
  output_ = outer;
  return printed.substr(0, printed.find_last_not_of('\n') + 1);
}

Word Interpreter::resolved(const Word& value) {
  const auto choice = std::ranges::find(assumed_, value, &Choice::unknown);
  return choice != assumed_.end() ? choice->value : value;
}

void Interpreter::offer_roles(const Word& input) {
  for (const char* role : {"prefill", "decode", "router"}) findings_.choices.push_back({input, role, true});
}

void Interpreter::spend(std::size_t bytes) {
  work_ += bytes;
  if (work_ > most_work)
    place_.fail("the commands take too long to follow; give only those that start SGLang");
}

// The commands are often from another host, so a file counts only if the user gave it, or the script wrote
// it.
const Text* Interpreter::find_file(const Word& path) const {
  const std::string name = file_name(path);
  if (const auto written = written_files_.find(name); written != written_files_.end())
    return &written->second;
  const Text* best = nullptr;
  for (const Text& file : files_) {
    if (file_name(file.place.source) != name || file.place.source == "stdin") continue;
    if (best == nullptr || common_ending(file.place.source, path) > common_ending(best->place.source, path))
      best = &file;
  }
  return best;
}

const Text* Interpreter::open_file(const Word& path) {
  const Text* file = find_file(path);
  if (file == nullptr) return nullptr;
  spend(file->text.size());
  if (written_files_.contains(file_name(path))) {
    opened_files_.insert(file_name(path));
  } else if (file->place.source != place_.source) {
    findings_.files_run.insert(file->place.source);
  }
  return file;
}

Text Interpreter::input_of(const Input& input) {
  spend(input.text.size());
  if (input.kind == Input::Kind::quoted_document) return Text{input.text, input.place};
  if (input.kind == Input::Kind::document) return Text{expand_document(input.text, *this), input.place};
  const Word word = expand_word(input.text, *this);
  if (input.kind == Input::Kind::word) return Text{word + "\n", input.place};
  const Text* file = open_file(word);
  return file != nullptr ? *file
                         : Text{unknown("$(cat " + shell_->surroundings.on_host(word) + ")"), input.place};
}

void Interpreter::print(std::string_view text) {
  spend(text.size());
  if (output_ != nullptr) *output_ += text;
}

void Interpreter::add(Launch launch) {
  if (findings_.launches.size() == most_launches) {
    place_.fail("at most " + std::to_string(most_launches) + " launch commands are read");
  }
  for (const Word& path : launch.surroundings.variable_files) expect_file(place_, path);
  launch.place = place_;
  launch.condition = condition_;
  findings_.launches.push_back(std::move(launch));
  follows_launch_ = true;
}

void Interpreter::expect_file(const Place& place, const Word& path) {
  const Text* file = find_file(path);
  if (file == nullptr)
    return warn(place, excerpt(path) + " was not read; to have it count, give it as an argument");
  findings_.files_named.insert(file->place.source);
}

void Interpreter::warn(const Place& place, const std::string& problem) {
  const std::string warning = place.text() + ": " + problem;
  spend(findings_.warnings.size() * 8);
  if (std::ranges::count(findings_.warnings, warning) == 0) findings_.warnings.push_back(warning);
}

}  // namespace baton::sglang
