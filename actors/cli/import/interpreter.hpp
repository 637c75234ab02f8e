// The shell interpreter of `baton import-sglang`. It follows a script from command to command as a shell
// would, but runs no program. It collects the commands that start SGLang. control_flow.cpp has the compound
// commands, builtins.cpp the shell's own simple commands, and programs.cpp the rest.
#pragma once

#include <functional>

#include "actors/cli/import/conditions.hpp"
#include "actors/cli/import/expansion.hpp"
#include "actors/cli/import/launch.hpp"
#include "actors/cli/import/syntax.hpp"

namespace baton::sglang {

// A file or a here-document, with LF for line ends.
struct Text {
  std::string text;
  Place place;
};

// The shell's state that a subshell gets a copy of.
struct Shell {
  Surroundings surroundings;
  std::map<std::string, std::shared_ptr<const Command>> functions;
  Word last_folder;      // For `cd -`.
  Words pushed_folders;  // For `popd`.
};

struct Findings {
  std::vector<Launch> launches;
  std::vector<std::string> warnings;
  std::vector<Choice> choices;
  // The user's files that the script runs or sources, and the files that it names for a unit or a container.
  std::set<std::string> files_run;
  std::set<std::string> files_named;
};

class Interpreter final : private ExpansionContext {
 public:
  // `files` are the files that the user gave, which a script may run. `assumed` gives values to some
  // unknowns. `work` is a running total over all interpreters.
  Interpreter(std::span<const Text> files, std::span<const Choice> assumed, Inputs inputs, std::size_t& work)
      : files_(files), assumed_(assumed), inputs_(inputs), work_(work) {}

  // Reads a shell script, systemd units, or both. Call it once.
  Findings read(const Text& script, Shell& shell);

 private:
  enum class Flow { on, next_pass, leave_loop, leave_function, leave_shell };
  using Action = std::function<Outcome()>;
  using Arguments = std::optional<std::span<const Word>>;

  Variables& variables() override { return shell_->surroundings.environment; }
  const Place& place() const override { return place_; }
  Word output_of(std::string_view script) override;
  Word resolved(const Word& value) override;
  void offer_roles(const Word& input) override;
  Inputs inputs() const override { return inputs_; }
  void spend(std::size_t bytes) override;

  // interpreter.cpp
  Outcome run_file(const Text& file);
  Outcome run_script(const Text& script);
  Outcome in_shell(Shell& shell, const Action& action);
  Shell copy_of_shell();
  const Text* find_file(const Word& path) const;
  const Text* open_file(const Word& path);
  Text input_of(const Input& input);
  void print(std::string_view text);
  void add(Launch launch);
  void expect_file(const Place& place, const Word& path);
  void warn(const Place& place, const std::string& problem);

  // control_flow.cpp
  Outcome run(const Command& command);
  Outcome run_unredirected(const Command& command);
  Outcome run_list(const Command& list);
  Outcome run_joined(const Command& command, Outcome before);
  Outcome run_pipeline(const Command& pipeline);
  Outcome run_branch(const Command& branch);
  Outcome run_cases(const Command& cases);
  Outcome run_each(const Command& loop);
  Outcome run_loop(const Command& loop);
  bool run_pass(const Command& body, std::size_t pass);
  std::optional<Outcome> attempt(const Command& command, std::string_view condition);
  bool attempt_or_undo(const Command& command, std::string_view condition);
  void attempt_aside(const Command& command, Shell shell);

  // builtins.cpp
  Outcome run_simple(const Command& command);
  void assign(std::string_view written);
  void declare(std::span<const std::string> written);
  Outcome run_words(const Words& settings, const Words& words, bool keeps_arguments);
  Outcome run_builtin(const Words& words);
  Outcome change_flow(const Words& words);
  Outcome change_folder(const Words& words);
  Outcome read_line(const Words& words);
  void set_arguments(const Words& words);
  Outcome call(const std::string& name, Arguments arguments, const Action& body);

  // programs.cpp
  Outcome run_program(const Words& words);
  void run_tool(const Words& words);
  bool run_wrapped(const Words& words, std::size_t index);
  bool run_remote(const Words& words, std::size_t index);
  bool run_keys(const Words& words);
  bool run_inner_script(const Words& words, std::size_t index);
  void run_inside(std::span<const Word> wrappers, const Text& script, Arguments arguments);
  bool may_launch(const Word& script);
  void read_bare_flags(const Words& words);

  std::span<const Text> files_;
  std::span<const Choice> assumed_;
  Inputs inputs_;
  std::size_t& work_;
  Findings findings_;

  Shell* shell_ = nullptr;
  Place place_;
  Text* input_ = nullptr;   // The standard input, if the script redirects it.
  Word* output_ = nullptr;  // Where the standard output goes, if anything reads it.
  Flow flow_ = Flow::on;
  std::string_view condition_;  // Why the present command may not have run. Empty if it surely runs.
  int depth_ = 0;
  int guesses_ = 0;
  int sleeps_ = 0;
  int failures_ = 0;  // How many times the script has exited with an error.
  bool follows_launch_ = false;

  std::vector<std::string> calls_;  // The functions and files that are running.
  // For each entry of `calls_`, the variables that its local variables hide.
  std::vector<std::map<std::string, std::optional<Variable>>> hidden_;
  std::map<std::string, Text> written_files_;     // By their names, without the folder.
  std::set<std::string> opened_files_;            // The written files that were also opened.
  std::map<std::pair<Word, Word>, Shell> panes_;  // tmux's panes, by their host and their name.
  Containers containers_;
};

// The values of Launch::condition.
inline constexpr std::string_view if_taken_as_true = "under a condition, which was taken as true";
inline constexpr std::string_view once_for_unknown_values = "in a loop over values that are not in the text";

}  // namespace baton::sglang
