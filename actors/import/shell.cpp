#include "actors/import/shell.hpp"

#include <algorithm>
#include <utility>

namespace baton::sglang {
namespace {

constexpr std::string_view endings = "\n;&|()";
constexpr std::string_view no_break_space = "\xC2\xA0";  // Web pages indent with it.

bool has(std::string_view letters, char letter) {
  return letters.find(letter) != letters.npos;
}

// The length of a guide's <MODEL> at the start of `text`, or 0.
std::size_t placeholder_length(std::string_view text) {
  if (!text.starts_with('<')) return 0;
  const std::size_t end = text.find_first_of("<>( \t\n", 1);
  return end != text.npos && end > 1 && text[end] == '>' ? end + 1 : 0;
}

}  // namespace

std::optional<Command> ShellReader::next() {
  skip_blanks();
  if (rest_.empty()) return std::nullopt;
  if (rest_.starts_with("```")) skip_line();
  skip_prompt();
  Command command{.place = here()};
  for (skip_blanks(); !rest_.empty(); skip_blanks()) {
    if (skip_redirection()) continue;
    if (has(endings, rest_.front())) {
      command.ending = rest_.front();
      rest_.remove_prefix(1);
      break;
    }
    read_word(command.words);
  }
  if (command.ending == '\n') has_prompt_ = false;
  return command;
}

const Place& ShellReader::here() {
  place_.line += static_cast<int>(std::count(counted_.begin(), counted_.end() - rest_.size(), '\n'));
  counted_ = rest_;
  return place_;
}

bool ShellReader::skip(std::string_view text) {
  if (!rest_.starts_with(text)) return false;
  rest_.remove_prefix(text.size());
  return true;
}

void ShellReader::skip_line() {
  rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
}

// Unlike a shell, it allows blanks and a comment after the backslash.
bool ShellReader::skip_continuation() {
  if (!rest_.starts_with('\\')) return false;
  const std::size_t end = std::min(rest_.find_first_not_of(" \t", 1), rest_.size());
  const std::string_view after = rest_.substr(end);
  if (!after.empty() && !after.starts_with('\n') && !(end > 1 && after.starts_with("# "))) return false;
  skip_line();
  skip("\n");
  if (has_prompt_) skip("> ");
  return true;
}

// A backslash between words is a continuation whose line break was lost.
void ShellReader::skip_blanks() {
  while (skip(" ") || skip("\t") || skip(no_break_space) || skip_continuation() || skip("\\ ")) {
  }
  if (rest_.starts_with('#')) skip_line();
}

// Such as "$ ", "me@host:~$ ", "root@host:/srv# " or "[me@host srv]$ ".
void ShellReader::skip_prompt() {
  const std::size_t end = rest_.find_first_of(" \n", rest_.starts_with('[') ? rest_.find_first_of("]\n") : 0);
  if (end == rest_.npos) return;
  const std::string prompt(rest_.substr(0, end));
  if (is_assignment(prompt) || !matches(prompt, "[$%] *@*[$#] *sh-*[$#]")) return;
  rest_.remove_prefix(end);
  has_prompt_ = true;
}

bool ShellReader::skip_redirection() {
  const std::size_t start = rest_.starts_with('&') ? 1 : rest_.find_first_not_of("0123456789");
  if (start >= rest_.size() || !has("<>", rest_[start])) return false;
  if (placeholder_length(rest_.substr(start)) > 0) return false;
  rest_.remove_prefix(std::min(rest_.find_first_not_of("<>&|", start), rest_.size()));
  skip_blanks();
  if (rest_.starts_with(">(") || rest_.starts_with("<(") || rest_.starts_with('(')) {
    take_brackets(rest_, '(', ')', here());
    return true;
  }
  Words target;
  read_word(target);
  return true;
}

bool ShellReader::at_word_end() const {
  if (rest_.empty() || rest_.starts_with(no_break_space)) return true;
  return (has(endings, rest_.front()) || has(" \t<>", rest_.front())) && placeholder_length(rest_) == 0;
}

void ShellReader::read_word(Words& words) {
  while (!at_word_end()) read_part(words);
  if (word_ && word_->text.ends_with('=') && is_assignment(word_->text) && skip("(")) read_array();
  end_word(words);
}

void ShellReader::read_part(Words& words) {
  if (skip_continuation()) {
    if (rest_.starts_with("--")) end_word(words);
    return;
  }
  if (skip("'") || skip("$'")) return read_single_quotes();
  if (skip("\"")) return read_double_quotes(words);
  if (has("$`", rest_.front())) return add_expansion(words, !(word_ && is_assignment(word_->text)));
  if (const std::string placeholder(rest_.substr(0, placeholder_length(rest_))); !placeholder.empty()) {
    skip(placeholder);
    return add({placeholder, placeholder});
  }
  skip("\\");
  add({std::string(1, rest_.front())});
  rest_.remove_prefix(1);
}

void ShellReader::read_single_quotes() {
  const std::size_t end = rest_.find('\'');
  if (end == rest_.npos) here().fail("a ' is never closed");
  add({std::string(rest_.substr(0, end))});
  rest_.remove_prefix(end + 1);
}

void ShellReader::read_double_quotes(Words& words) {
  const Place start = here();
  const std::string_view inside = rest_;
  while (!rest_.starts_with('"')) {
    if (rest_.empty()) start.fail("a \" is never closed");
    if (skip_continuation()) continue;
    if (has("$`", rest_.front())) {
      add_expansion(words, false);
      continue;
    }
    if (rest_.size() > 1 && has("\"\\$`", rest_[1])) skip("\\");
    add({std::string(1, rest_.front())});
    rest_.remove_prefix(1);
  }
  // "" is an empty word, but an empty list is none.
  if (!matches(std::string(inside.begin(), rest_.begin()), "$@ ${*@*}")) add({});
  skip("\"");
}

void ShellReader::read_array() {
  Word assignment = *std::exchange(word_, std::nullopt);
  const Place start = here();
  Words elements;
  for (skip_blanks(); !skip(")"); skip_blanks()) {
    if (skip("\n")) continue;
    if (at_word_end()) start.fail("a ( is never closed");
    while (!at_word_end()) read_part(elements);
    end_word(elements);
  }
  for (const Word& element : elements) assignment.append({element_separator + element.text, element.unknown});
  word_ = assignment;
}

void ShellReader::add_expansion(Words& words, bool splits) {
  const Word value = variables_.expand(rest_, here());
  if (value.text == value.unknown && !value.text.empty()) return add(value);
  const std::string separators = element_separator + std::string(splits ? " \t\n" : "");
  for (std::string_view rest = value.text; !rest.empty();) {
    const std::string piece(rest.substr(0, rest.find_first_of(separators)));
    if (!piece.empty()) add(value.piece(piece));
    if (piece.size() < rest.size()) end_word(words);
    rest.remove_prefix(std::min(piece.size() + 1, rest.size()));
  }
}

void ShellReader::add(const Word& part) {
  if (!word_) word_.emplace();
  word_->append(part);
}

void ShellReader::end_word(Words& words) {
  if (word_) words.push_back(std::move(*word_));
  word_.reset();
}

}  // namespace baton::sglang
