#include "actors/cli/chat/line_editor.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <clocale>
#include <cstdio>
#include <stdexcept>

namespace baton::chat {
namespace {

constexpr int history_lines = 1000;

}  // namespace

LineEditor::LineEditor(std::string prompt, Choices choices)
    : prompt_(std::move(prompt)), choices_(std::move(choices)) {
  std::setlocale(LC_CTYPE, "C.UTF-8");  // libedit drops what its locale cannot decode.
  history_.reset(history_init());
  editor_.reset(el_init("baton", stdin, isatty(STDOUT_FILENO) != 0 ? stdout : stderr, stderr));
  if (!history_ || !editor_) throw std::runtime_error("cannot start the line editor");
  HistEvent event;
  history(history_.get(), &event, H_SETSIZE, history_lines);
  el_set(editor_.get(), EL_HIST, history, history_.get());
  el_set(editor_.get(), EL_CLIENTDATA, this);
  el_set(editor_.get(), EL_PROMPT, prompt_of);
  el_set(editor_.get(), EL_EDITOR, "emacs");
  el_set(editor_.get(), EL_SIGNAL, 1);  // Restores the terminal if a signal ends the process.
  if (!choices_) return;
  el_set(editor_.get(), EL_ADDFN, "complete", "Complete a word", on_tab);
  el_set(editor_.get(), EL_BIND, "^I", "complete", nullptr);
}

LineEditor& LineEditor::of(EditLine* editor) {
  void* self = nullptr;
  el_get(editor, EL_CLIENTDATA, &self);
  return *static_cast<LineEditor*>(self);
}

const char* LineEditor::prompt_of(EditLine* editor) {
  return of(editor).prompt_.c_str();
}

// No exception may pass through libedit.
unsigned char LineEditor::on_tab(EditLine* editor, int) {
  try {
    return of(editor).complete();
  } catch (const std::runtime_error&) {
    return CC_ERROR;
  }
}

// Types what all the matching words have in common, or else lists them.
unsigned char LineEditor::complete() {
  const LineInfo& line = *el_line(editor_.get());
  const std::string typed(line.buffer, line.cursor);
  const std::string word = typed.substr(typed.rfind(' ') + 1);
  std::vector<std::string> matches = choices_(std::string_view(typed).substr(0, typed.size() - word.size()));
  std::erase_if(matches, [&](const std::string& choice) { return !choice.starts_with(word); });
  if (matches.empty()) return CC_ERROR;
  std::ranges::sort(matches);
  std::string common(matches.front().begin(), std::ranges::mismatch(matches.front(), matches.back()).in1);
  if (matches.size() == 1) common += ' ';
  if (common == word) {
    fmt::print("\n{}\n", fmt::join(matches, "  "));
    return CC_REDISPLAY;
  }
  el_insertstr(editor_.get(), common.substr(word.size()).c_str());
  return CC_REFRESH;
}

std::optional<std::string> LineEditor::read_line() {
  int length = 0;
  const char* typed = el_gets(editor_.get(), &length);
  while (length < 0 && errno == EINTR) typed = el_gets(editor_.get(), &length);
  if (typed == nullptr) return std::nullopt;
  std::string line = typed;
  if (line.ends_with('\n')) line.pop_back();
  HistEvent event;
  if (!line.empty()) history(history_.get(), &event, H_ENTER, line.c_str());
  return line;
}

}  // namespace baton::chat
