#include "model/text/tokenizer/detokenizer.hpp"

#include <algorithm>
#include <utility>

namespace baton::model {

Detokenizer::Detokenizer(const Tokenizer& tokenizer, Start start, Specials specials,
                         std::span<const Token> markers)
    : tokenizer_(&tokenizer),
      specials_(specials),
      markers_(markers),
      leading_space_(start == Start::new_text ? tokenizer.leading_space() : LeadingSpace::kept) {}

std::string Detokenizer::push(Token token) {
  const std::string_view bytes = tokenizer_->bytes_of(token);
  if (bytes.empty() || is_skipped(token)) return {};
  if (tokenizer_->is_fallback_byte(token)) {
    fallback_run_ += bytes;
    return {};
  }
  unfinished_ += bytes;
  std::string text = release_fallback_run();
  text += release_characters();
  return drop_leading_space(std::move(text));
}

std::string Detokenizer::finish() {
  std::string text = release_fallback_run();
  text += valid_utf8(std::exchange(unfinished_, {}));
  return drop_leading_space(std::move(text));
}

bool Detokenizer::is_skipped(Token token) const {
  return specials_ == Specials::skipped && tokenizer_->is_special(token) &&
         std::ranges::count(markers_, token) == 0;
}

std::string Detokenizer::release_characters() {
  const std::size_t finished = unfinished_.size() - unfinished_utf8_bytes(unfinished_);
  std::string text = valid_utf8(std::string_view(unfinished_).substr(0, finished));
  unfinished_.erase(0, finished);
  return text;
}

std::string Detokenizer::release_fallback_run() {
  std::string run = std::exchange(fallback_run_, {});
  if (is_valid_utf8(run)) return run;
  std::string replacements;
  for (std::size_t count = 0; count < run.size(); ++count) replacements += replacement_character;
  return replacements;
}

std::string Detokenizer::drop_leading_space(std::string text) {
  if (text.empty()) return text;
  const LeadingSpace rule = std::exchange(leading_space_, LeadingSpace::kept);
  if (rule == LeadingSpace::first_dropped && text.front() == ' ') text.erase(0, 1);
  if (rule == LeadingSpace::dropped_from_first_token) std::erase(text, ' ');
  return text;
}

}  // namespace baton::model
