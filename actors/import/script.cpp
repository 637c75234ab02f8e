#include "actors/import/script.hpp"

#include <algorithm>

#include "actors/import/unit.hpp"

namespace baton::sglang {
namespace {

constexpr int most_commands = 4096;
constexpr std::size_t most_launches = 256;
constexpr int most_depth = 16;

std::string file_name(const std::string& path) {
  return path.substr(path.rfind('/') + 1);
}

bool has_word(std::span<const Word> words, std::string_view patterns) {
  return std::ranges::any_of(words, [&](const Word& word) { return matches(word.text, patterns); });
}

// These may name SGLang's programs, and start none.
bool only_mentions(const Words& words) {
  const auto is_program = [](const Word& word) { return word.text != "sudo" && !word.text.starts_with('-'); };
  const auto program = std::ranges::find_if(words, is_program);
  return program != words.end() &&
         is_one_of(program_name(*program),
                   {"echo", "printf", "grep", "egrep", "pgrep", "pkill", "killall", "pip", "pip3", "which",
                    "journalctl", "systemctl", "logger", "alias"});
}

bool is_script(const Words& words, std::size_t index) {
  const std::string& text = words[index].text;
  if (text.find_first_of(" \t\n") == text.npos) return false;
  if (words.size() == 1 || (index > 0 && matches(words[index - 1].text, "-c -?c -??c -???c --command")))
    return true;
  return has_word(std::span(words).first(index), "eval ssh tmux screen");
}

}  // namespace

void Scripts::read_text(std::string_view text, const std::string& source) {
  const std::size_t known = launches_.size();
  const Units units = read_units(text, source, given_);
  for (const auto& [place, file] : units.variable_files) expect_file(place, file);
  for (const Service& service : units.services) {
    Surroundings surroundings{.environment = service.environment};
    read_command(service.words, service.place, surroundings);
  }
  Surroundings surroundings{.environment = units.environment};
  read_shell(units.other_lines, {source}, surroundings);
  if (launches_.size() == known) given_ = surroundings.environment;
  file_names_.insert(file_name(source));
  blocks_.clear();
  follows_launch_ = false;
}

void Scripts::read_shell(std::string_view text, const Place& start, Surroundings& surroundings) {
  if (++depth_ > most_depth) start.fail("the commands nest too deeply");
  ShellReader reader(text, start, surroundings.environment);
  std::vector<Variables> outer_shells;
  while (const std::optional<Command> command = reader.next()) {
    read_command(command->words, command->place, surroundings);
    if (command->ending == '(') {
      if (std::ssize(outer_shells) > most_depth) command->place.fail("the commands nest too deeply");
      outer_shells.push_back(surroundings.environment);
    } else if (command->ending == ')' && !outer_shells.empty()) {
      surroundings.environment = std::move(outer_shells.back());
      outer_shells.pop_back();
    }
  }
  --depth_;
}

void Scripts::read_command(Words words, const Place& place, Surroundings& surroundings) {
  read_keywords(words, place);
  if (words.empty()) return;
  if (++commands_ > most_commands)
    place.fail("at most " + std::to_string(most_commands) + " commands are read");
  if (words.front().text.starts_with("--")) return read_bare_flags(words, place, surroundings);
  follows_launch_ = false;
  if (only_mentions(words)) return;
  if (std::optional<Launch> launch = find_launch(words, surroundings, place)) return add(std::move(*launch));
  if (read_builtin(words, place, surroundings.environment)) return;
  if (read_inner_script(words, place, surroundings)) return;
  if (has_word(words, "--model-path* --disaggregation-mode* --prefill --worker-urls")) {
    warn(place, "this command was left out: it starts neither SGLang's server nor its router");
  }
}

void Scripts::read_keywords(Words& words, const Place& place) {
  const auto is_filler = [](const Word& word) {
    return is_one_of(word.text, {"do", "then", "else", "{", "!"});
  };
  words.erase(words.begin(), std::ranges::find_if_not(words, is_filler));
  if (words.empty()) return;
  const std::string& first = words.front().text;
  if (is_one_of(first, {"done", "fi", "esac"}) && !blocks_.empty()) blocks_.pop_back();
  if (!is_one_of(first, {"for", "while", "until", "if", "case"})) return;
  if (std::ssize(blocks_) > most_depth) place.fail("the commands nest too deeply");
  blocks_.push_back(first);
}

bool Scripts::read_builtin(const Words& words, const Place& place, Variables& variables) {
  const std::string& first = words.front().text;
  if (is_one_of(first, {"source", "."}) && words.size() > 1 &&
      !matches(words[1].text, "*activate *conda.sh")) {
    expect_file(place, words[1].text);
  }
  if (first == "unset") {
    for (const Word& word : words) variables.unset(word.text);
  }
  const auto assigns = [](const Word& word) { return is_assignment(word.text); };
  const bool declares = is_one_of(first, {"export", "declare", "readonly", "local"});
  if (!declares && !std::ranges::all_of(words, assigns)) return false;
  for (const Word& word : words) {
    const bool is_conditional = !blocks_.empty() && is_one_of(blocks_.back(), {"if", "case"});
    if (!variables.assign(word) || !is_conditional) continue;
    warn(place,
         word.text.substr(0, word.text.find('=')) + " is set under a condition, which was taken as true");
  }
  return true;
}

bool Scripts::read_inner_script(const Words& words, const Place& place, const Surroundings& surroundings) {
  for (std::size_t index = 0; index < words.size(); ++index) {
    if (!matches(words[index].text, "*sglang* *smg* *sgl-*") || !is_script(words, index)) continue;
    Surroundings inside = surroundings;
    inside.apply(std::span(words).first(index));
    read_shell(words[index].text, place, inside);
    return true;
  }
  return false;
}

// They go on from the line above, whose backslash is lost or hidden by a comment. Or the program was left
// out.
void Scripts::read_bare_flags(const Words& words, const Place& place, const Surroundings& surroundings) {
  if (follows_launch_) {
    Words& arguments = launches_.back().arguments;
    arguments.insert(arguments.end(), words.begin(), words.end());
  } else if (has_word(words, "--pd-disaggregation --worker-urls")) {
    add({Program::router, words, surroundings, place});
  } else if (has_word(words, "--model --model=* --model-path*")) {
    add({Program::server, words, surroundings, place});
  } else {
    warn(place, "these flags were left out: they follow no launch command");
  }
}

void Scripts::add(Launch launch) {
  const Place& place = launch.place;
  if (std::ranges::count(blocks_, "for") > 0)
    place.fail("a for loop is not run; write out each of its commands");
  if (launches_.size() == most_launches) {
    place.fail("at most " + std::to_string(most_launches) + " launch commands are read");
  }
  for (const std::string& file : launch.surroundings.variable_files) expect_file(place, file);
  if (!blocks_.empty() && is_one_of(blocks_.back(), {"if", "case"})) {
    warn(place, "this command runs under a condition, which was taken as true");
  }
  launches_.push_back(std::move(launch));
  follows_launch_ = true;
}

// The commands are often from another host, so a file that they name is not opened.
void Scripts::expect_file(const Place& place, const std::string& file) {
  if (file_names_.contains(file_name(file))) return;
  warn(place, excerpt(file) + " was not read; to have it count, give it as an argument");
}

void Scripts::warn(const Place& place, const std::string& problem) {
  warnings_.push_back(place.text() + ": " + problem);
}

}  // namespace baton::sglang
