// Reads lines from a terminal, with editing, history and completion.
#pragma once

#include <histedit.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace baton::chat {

class LineEditor {
 public:
  // Gives the words that may follow the start of a line.
  using Choices = std::function<std::vector<std::string>(std::string_view start)>;

  explicit LineEditor(std::string prompt = "> ", Choices choices = {});
  LineEditor(const LineEditor&) = delete;

  // Returns the line without its line end, or nothing at the end of input.
  std::optional<std::string> read_line();

 private:
  static LineEditor& of(EditLine* editor);
  static const char* prompt_of(EditLine* editor);
  static unsigned char on_tab(EditLine* editor, int);
  unsigned char complete();

  std::string prompt_;
  Choices choices_;
  std::unique_ptr<History, decltype(&history_end)> history_{nullptr, &history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> editor_{nullptr, &el_end};
};

}  // namespace baton::chat
