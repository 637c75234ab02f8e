#include "model/text/tokenizer/long_word.hpp"

#include <cstdint>
#include <span>

namespace baton::model {
namespace {

// One pass over a word, with windows of one width.
class WindowPass {
 public:
  WindowPass(const WordModel& model, std::string_view word, std::size_t window, Pace& pace)
      : model_(model), rest_{word}, window_(window), pace_(pace), merger_(model.merges(), pace) {}

  // False if the windows were too narrow.
  bool merge_into(std::vector<Token>& tokens, std::size_t max_tokens) {
    while (true) {
      fill();
      const bool is_last = rest_.text.empty();
      if (!is_last && tokens.size() > max_tokens && model_.most_symbols()) {
        if (is_overlap_final(*model_.most_symbols())) throw EncodingStopped{};
        return false;
      }
      std::span<const Merger::Piece> pieces = merger_.merge(symbols_);
      if (overlap_ > 0) {
        if (pieces.front().end != overlap_) return false;
        pieces = pieces.subspan(1);
      }
      // The end of a window cuts a token short, which may change the token or two before it as well.
      std::size_t kept = pieces.size();
      if (!is_last) {
        kept = kept > 2 ? kept - 2 : 0;
        while (kept > 0 && pieces[kept - 1].end > window_ - window_ / 16) --kept;
      }
      for (const Merger::Piece& piece : pieces.first(kept)) tokens.push_back(piece.token);
      if (is_last || kept == 0) return is_last;

      const std::uint32_t last_start = kept > 1 ? pieces[kept - 2].end : overlap_;
      overlap_ = pieces[kept - 1].end - last_start;
      symbols_.erase(symbols_.begin(), symbols_.begin() + last_start);
    }
  }

 private:
  void fill() {
    while (symbols_.size() < window_ && !rest_.text.empty()) {
      const std::size_t bytes = window_ - symbols_.size();
      model_.spell(rest_, bytes, symbols_);
      pace_.spend(2 * bytes);
    }
  }

  // Whether the kept tokens stay, whatever follows the window. In the whole word's encoding, some token ends
  // at one of the window's last `most_symbols` places, and the tokens up to there are the encoding of the
  // symbols up to there. So it is enough that the kept tokens stay for each of those ends.
  bool is_overlap_final(std::size_t most_symbols) {
    if (overlap_ + most_symbols > symbols_.size()) return false;
    for (std::size_t cut = 0; cut < most_symbols; ++cut) {
      if (merger_.merge(std::span(symbols_).first(symbols_.size() - cut)).front().end != overlap_)
        return false;
    }
    return true;
  }

  const WordModel& model_;
  WordModel::Unspelled rest_;
  std::size_t window_;
  Pace& pace_;
  Merger merger_;
  std::vector<Token> symbols_;
  std::uint32_t overlap_ = 0;  // How many of the symbols belong to the last token that was kept.
};

}  // namespace

void merge_long_word(const WordModel& model, std::string_view word, std::size_t max_tokens, Pace& pace,
                     std::vector<Token>& tokens, std::size_t window) {
  const std::size_t size_before = tokens.size();
  if (model.needs_more_than(max_tokens - size_before, word, pace)) throw EncodingStopped{};
  while (!WindowPass(model, word, window, pace).merge_into(tokens, max_tokens)) {
    tokens.resize(size_before);
    window *= 4;
  }
}

}  // namespace baton::model
