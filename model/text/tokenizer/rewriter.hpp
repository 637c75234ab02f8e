// Builds a new version of a text, and copies nothing for as long as the new version equals the old one.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "model/text/tokenizer/pace.hpp"

namespace baton::model {

class Rewriter {
 public:
  // `storage` is empty. `most_bytes` are reserved at the first change, so that a growing string never holds
  // the text twice. Pages that stay unwritten take no memory.
  Rewriter(std::string_view old_text, std::size_t most_bytes, std::string& storage, Pace& pace)
      : old_text_(old_text), most_bytes_(most_bytes), storage_(storage), pace_(pace) {}

  void append(std::string_view part) {
    if (!has_changed_) {
      const std::string_view old_part = old_text_.substr(same_bytes_, part.size());
      if (old_part.size() == part.size() && (old_part.data() == part.data() || old_part == part)) {
        same_bytes_ += part.size();
        return;
      }
      has_changed_ = true;
      storage_.reserve(most_bytes_);
      copy(old_text_.substr(0, same_bytes_));
    }
    copy(part);
  }

  // A view of the old text or of the storage.
  std::string_view text() const { return has_changed_ ? storage_ : old_text_.substr(0, same_bytes_); }

 private:
  void copy(std::string_view part) {
    for (std::size_t start = 0; start < part.size(); start += Pace::block) {
      const std::string_view block = part.substr(start, Pace::block);
      storage_ += block;
      pace_.spend(block.size());
    }
  }

  std::string_view old_text_;
  std::size_t most_bytes_;
  std::string& storage_;
  Pace& pace_;
  std::size_t same_bytes_ = 0;
  bool has_changed_ = false;
};

}  // namespace baton::model
