// Follows pasted texts from command to command, and collects those that start SGLang.
#pragma once

#include "actors/import/launch.hpp"
#include "actors/import/shell.hpp"

namespace baton::sglang {

class Scripts {
 public:
  // A shell's text or systemd units, with LF for line ends. If it starts nothing, it is a file of variables,
  // which hold for what is read after it.
  void read_text(std::string_view text, const std::string& source);

  const std::vector<Launch>& launches() const { return launches_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void read_shell(std::string_view text, const Place& start, Surroundings& surroundings);
  void read_command(Words words, const Place& place, Surroundings& surroundings);
  void read_keywords(Words& words, const Place& place);
  bool read_builtin(const Words& words, const Place& place, Variables& variables);
  bool read_inner_script(const Words& words, const Place& place, const Surroundings& surroundings);
  void read_bare_flags(const Words& words, const Place& place, const Surroundings& surroundings);
  void add(Launch launch);
  void expect_file(const Place& place, const std::string& file);
  void warn(const Place& place, const std::string& problem);

  std::vector<Launch> launches_;
  std::vector<std::string> warnings_;
  std::set<std::string> file_names_;  // Of the texts so far.
  Variables given_;
  std::vector<std::string> blocks_;  // The keywords of those that are open, such as "for".
  bool follows_launch_ = false;
  int commands_ = 0;
  int depth_ = 0;
};

}  // namespace baton::sglang
