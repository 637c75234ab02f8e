#include "actors/chat/line_editor.hpp"

#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <stdexcept>

namespace baton::chat {
namespace {

constexpr int history_lines = 1000;

const char* prompt(EditLine*) {
  return "> ";
}

}  // namespace

LineEditor::LineEditor() {
  std::setlocale(LC_CTYPE, "C.UTF-8");  // libedit drops what its locale cannot decode.
  history_.reset(history_init());
  editor_.reset(el_init("baton", stdin, isatty(STDOUT_FILENO) != 0 ? stdout : stderr, stderr));
  if (!history_ || !editor_) throw std::runtime_error("cannot start the line editor");
  HistEvent event;
  history(history_.get(), &event, H_SETSIZE, history_lines);
  el_set(editor_.get(), EL_HIST, history, history_.get());
  el_set(editor_.get(), EL_PROMPT, prompt);
  el_set(editor_.get(), EL_EDITOR, "emacs");
  el_set(editor_.get(), EL_SIGNAL, 1);  // Restores the terminal if a signal ends the process.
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
