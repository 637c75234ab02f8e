// Commands that start a program. It may be SGLang, or a wrapper that runs further commands: ssh, docker,
// tmux, bash -c, or another of the user's scripts.
#include <algorithm>
#include <utility>

#include "actors/cli/import/interpreter.hpp"
#include "actors/cli/import/remote.hpp"
#include "actors/cli/import/text_operators.hpp"

namespace baton::sglang {
namespace {

constexpr std::size_t most_wrappers = 1024;  // The words before a program.

bool has_word(std::span<const Word> words, std::string_view patterns) {
  return std::ranges::any_of(words, [&](const Word& word) { return matches(word, patterns); });
}

// These may name SGLang's programs or a script, and start neither.
bool only_mentions(const Word& program) {
  return is_one_of(
      program_name(program),
      {"echo",  "printf", "grep",  "egrep", "pgrep",      "pkill",     "killall", "pip",       "pip3",
       "which", "logger", "alias", "trap",  "journalctl", "systemctl", "cat",     "tee",       "cp",
       "scp",   "rsync",  "mv",    "rm",    "chmod",      "chown",     "ls",      "sed",       "tail",
       "head",  "less",   "vi",    "vim",   "nano",       "basename",  "dirname", "touch",     "ln",
       "diff",  "awk",    "curl",  "wget",  "realpath",   "readlink",  "install", "shellcheck"});
}

bool is_shell_program(const Word& word) {
  return is_one_of(program_name(word), {"bash", "sh", "zsh", "dash", "ksh", "sbatch"});
}

// Whether words[index] is a script's text, as after `bash -c`.
bool is_script_text(const Words& words, std::size_t index) {
  if (words[index].starts_with("--wrap=")) return true;
  if (index == 0) return words.size() == 1 && words[0].find_first_of(" \t\n") != Word::npos;
  const std::span before = std::span(words).first(index);
  if (matches(before.back(), "-c -?c -??c -???c --command --wrap"))
    return !has_word(before.last(std::min<std::size_t>(index, 2)), "*python*");
  return words[index].find_first_of(" \t\n") != Word::npos && has_word(before, "tmux screen");
}

}  // namespace

Outcome Interpreter::run_program(const Words& words) {
  if (words.empty()) return {};
  spend(1024);
  if (words.front().starts_with("--")) {
    read_bare_flags(words);
    return assumed_success;
  }
  follows_launch_ = false;
  const auto is_program = [](const Word& word) {
    return word != "sudo" && !word.starts_with('-') && !is_assignment(word);
  };
  const auto program = std::ranges::find_if(words, is_program);
  if (program == words.end()) return assumed_success;
  if (*program == "sleep") ++sleeps_;
  if (only_mentions(*program)) {
    run_tool({program, words.end()});
    return assumed_success;
  }
  Word* const outer_output = std::exchange(output_, nullptr);
  bool is_followed = run_keys(words);
  for (std::size_t index = 0; index < std::min(words.size(), most_wrappers) && !is_followed; ++index)
    is_followed = run_wrapped(words, index);
  output_ = outer_output;
  run_tool({program, words.end()});
  if (is_followed) return assumed_success;

  // A container that starts nothing yet may be entered later.
  if (has_word(words, "--name --name=*")) copy_of_shell().surroundings.apply(words, containers_);
  if (has_word(words, "--model-path* --disaggregation-mode* --prefill --worker-urls")) {
    warn(place_, "this command was left out: it starts neither SGLang's server nor its router");
  }
  return assumed_success;
}

// Produces the command's output. For most programs the output is an unknown, which names the command.
void Interpreter::run_tool(const Words& words) {
  const bool has_input = input_ != nullptr;
  if (words.front() == "tee" && has_input) {
    spend(input_->text.size());
    if (!is_unknown(input_->text)) written_files_[file_name(words.back())] = *input_;
    return print(input_->text);
  }
  if (output_ == nullptr || is_one_of(words.front(), {"true", ":", "sleep", "wait", "mkdir"})) return;
  if (const Text* file = words.size() == 2 && words[0] == "cat" ? open_file(words[1]) : nullptr)
    return print(file->text);
  const Surroundings& around = shell_->surroundings;
  if (words[0] == "pwd" && matches(around.folder, "[/~]*")) return print(around.folder);
  // The file is where this shell sees it, and the command that gets its text may run elsewhere.
  if (words.size() == 2 && words[0] == "cat" && !words[1].starts_with('-'))
    return print(unknown("$(cat " + around.on_host(words[1]) + ")"));
  spend(has_input ? input_->text.size() : 0);
  const auto printed = output_of_tool(words, has_input ? std::optional(input_->text) : std::nullopt, *this);
  if (printed) return print(*printed);
  const std::string source = has_input ? as_written(input_->text) : "";
  const std::string before = matches(source, "$(*)") ? source.substr(2, source.size() - 3)
                             : source.empty()        ? ""
                                                     : "echo " + source;
  print(unknown("$(" + before + (before.empty() ? "" : " | ") + join(words) + ")"));
}

// False unless words[index] starts something that is followed. The words before it are wrappers.
bool Interpreter::run_wrapped(const Words& words, std::size_t index) {
  spend(index + 128);
  const std::span wrappers = std::span(words).first(index);
  const std::span rest = std::span(words).subspan(index);
  // These take a name or a file, which is not run.
  if (index > 0 && is_one_of(words[index - 1], {"--name", "--env-file", "--config", "cp"})) return false;
  // As in `docker exec NAME pkill -f sglang.launch_server`.
  if (is_one_of(rest.front(), {"pkill", "pgrep", "grep", "echo", "cat", "chmod"})) return true;
  if (starts_launch(rest)) {
    if (has_word(rest, "--help -h")) return true;
    Launch launch = launch_of(rest);
    launch.surroundings = copy_of_shell().surroundings;
    launch.surroundings.apply(wrappers, containers_);
    add(std::move(launch));
    return true;
  }
  if (run_remote(words, index) || run_inner_script(words, index)) return true;
  if (const Text* file = matches(rest.front(), "-* *[=:]*") ? nullptr : open_file(rest.front())) {
    run_inside(wrappers, Text(*file), rest.size() > 1 ? Arguments(rest.subspan(1)) : std::nullopt);
    return true;
  }
  // A shell with no script reads its standard input.
  if (input_ == nullptr || !is_shell_program(rest.front())) return false;
  const auto first =
      std::find_if(rest.begin() + 1, rest.end(), [](const Word& word) { return !word.starts_with('-'); });
  if (first != rest.end() && !has_word({rest.begin(), first}, "-s -[a-z]s")) return false;
  Text* const script = std::exchange(input_, nullptr);
  run_inside(wrappers, *script, std::span(first, rest.end()));
  input_ = script;
  return true;
}

bool Interpreter::run_remote(const Words& words, std::size_t index) {
  const std::optional<Remote> remote = read_remote(std::span(words).subspan(index), place_);
  if (!remote) return false;
  // After a bare `ssh HOST`, the next lines are typed there.
  if (remote->command.empty() && input_ == nullptr && remote->hosts.size() == 1) {
    shell_->surroundings.host = remote->hosts.front();
    shell_->surroundings.enter("");
    return true;
  }
  const Word script = remote->command.empty() ? "sh" : join(remote->command);
  if (!may_launch(script) && (input_ == nullptr || !may_launch(input_->text))) return true;
  for (const Word& host : remote->hosts) {
    Shell there = copy_of_shell();
    there.surroundings.apply(std::span(words).first(index), containers_);
    if (remote->starts_shell) there.surroundings = {.host = there.surroundings.host};
    if (!is_own_address(host)) there.surroundings.host = host;
    there.surroundings.prompt_host.clear();
    if (++depth_ > 2 * most_nesting) place_.fail("the commands nest too deeply");
    in_shell(there, [&] {
      return remote->starts_shell ? run_script({script, place_}) : run_program(remote->command);
    });
    --depth_;
  }
  return true;
}

// `tmux send-keys -t PANE TEXT... Enter` types into a shell that lives on.
bool Interpreter::run_keys(const Words& words) {
  if (words.size() < 3 || program_name(words[0]) != "tmux" || !is_one_of(words[1], {"send-keys", "send"}))
    return false;
  Word pane;
  Word typed;
  for (std::size_t index = 2; index < words.size(); ++index) {
    if (words[index] == "-t" && index + 1 < words.size()) {
      pane = words[++index];
    } else if (words[index] != "-l") {
      typed += matches(words[index], "C-? Enter ENTER") ? "\n" : words[index];
    }
  }
  Shell& shell = panes_.try_emplace({shell_->surroundings.host, pane}, copy_of_shell()).first->second;
  in_shell(shell, [&] { return run_script({typed, place_}); });
  return true;
}

bool Interpreter::run_inner_script(const Words& words, std::size_t index) {
  if (!is_script_text(words, index) || !may_launch(words[index])) return false;
  std::string_view script = words[index];
  skip(script, "--wrap=");
  // The first word after the script is its $0.
  const std::span arguments = std::span(words).subspan(std::min(index + 2, words.size()));
  run_inside(std::span(words).first(index), {std::string(script), place_}, arguments);
  return true;
}

void Interpreter::run_inside(std::span<const Word> wrappers, const Text& script, Arguments arguments) {
  Shell inside = copy_of_shell();
  inside.surroundings.apply(wrappers, containers_);
  inside.surroundings.environment.unset(arguments_name);
  in_shell(inside, [&] {
    return call(script.place.text() + script.text.substr(0, 64), arguments, [&] { return run_file(script); });
  });
}

// Other scripts are not even parsed, so that a mistake in one does not stop the import.
bool Interpreter::may_launch(const Word& script) {
  spend(script.size() * 4);
  if (matches(script, "*sglang* *smg* *sgl-* *--name* *tmux*") || script.find('$') != script.npos)
    return true;
  const auto is_known = [&](const Word& word) {
    return find_file(word) != nullptr || shell_->functions.contains(word);
  };
  return std::ranges::any_of(split(script, " \t\n;&|()<>'\""), is_known);
}

// Reads a line that starts with flags. They continue the line above, whose backslash is lost or hidden by a
// comment, or else the program's name was left out.
void Interpreter::read_bare_flags(const Words& words) {
  if (follows_launch_) {
    Words& arguments = findings_.launches.back().arguments;
    arguments.insert(arguments.end(), words.begin(), words.end());
  } else if (has_word(words, "--pd-disaggregation --worker-urls")) {
    add({Program::router, words, copy_of_shell().surroundings});
  } else if (has_word(words, "--model --model=* --model-path*")) {
    add({Program::server, words, copy_of_shell().surroundings});
  } else {
    warn(place_, "these flags were left out: they follow no launch command");
  }
}

}  // namespace baton::sglang
