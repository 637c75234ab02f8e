// Reads lines from a terminal, with editing and history.
#pragma once

#include <histedit.h>

#include <memory>
#include <optional>
#include <string>

namespace baton::chat {

class LineEditor {
 public:
  LineEditor();

  // Without its line end. None at the end of input.
  std::optional<std::string> read_line();

 private:
  std::unique_ptr<History, decltype(&history_end)> history_{nullptr, &history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> editor_{nullptr, &el_end};
};

}  // namespace baton::chat
