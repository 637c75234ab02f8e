// Holds back the white space at the end of a streaming text, since it is dropped if a marker follows.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "model/text/reply/unread_text.hpp"

namespace baton::model {

class TrailingSpaces {
 public:
  // Appends to `out` all the text so far, except the spaces at its end.
  void pass(std::string_view text, std::string& out) {
    const std::size_t last = text.find_last_not_of(reply_spaces);
    if (last != std::string_view::npos) {
      out += release();
      out += text.substr(0, last + 1);
      text.remove_prefix(last + 1);
    }
    held_ += text;
  }

  std::string release() { return std::exchange(held_, {}); }
  void replace(std::string spaces) { held_ = std::move(spaces); }

 private:
  std::string held_;
};

}  // namespace baton::model
