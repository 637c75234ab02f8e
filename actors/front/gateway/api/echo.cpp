#include "actors/front/gateway/api/echo.hpp"

#include <algorithm>

namespace baton::http {
namespace {

using model::Detokenizer;

Detokenizer::Specials specials_of(const Question& question) {
  const bool keeps = question.prompt.text || question.options->text.keeps_special_tokens;
  return keeps ? Detokenizer::Specials::kept : Detokenizer::Specials::skipped;
}

}  // namespace

Echo::Echo(const Question& question, const model::Tokenizer& tokenizer)
    : prompt_(question.prompt),
      tokenizer_(tokenizer),
      detokenizer_(tokenizer, Detokenizer::Start::new_text, specials_of(question)),
      first_(question.report_from.value()),
      next_(first_) {}

Piece Echo::take_piece() {
  const std::size_t position = next_++;
  Piece piece{.sampled = {.token = prompt_.tokens[position]},
              .is_prompt = true,
              .is_scored = position > first_ && !scores_.empty()};
  if (piece.is_scored) piece.sampled = std::move(scores_.at(position - first_ - 1));
  piece.text = decode(piece.sampled.token, !has_piece());
  piece.characters = count_characters(piece.text);
  // A tokenizer may normalize text, so the client's own text is echoed instead of the decoded tokens.
  if (prompt_.text) piece.text = position == first_ ? *prompt_.text : "";
  return piece;
}

std::string Echo::decode(model::Token token, bool is_last) {
  const bool was_added = prompt_.text && tokenizer_.is_special(token) &&
                         !std::string_view(*prompt_.text)
                              .substr(std::min(bytes_decoded_, prompt_.text->size()))
                              .starts_with(tokenizer_.bytes_of(token));
  std::string text = was_added ? "" : detokenizer_.push(token);
  if (is_last) text += detokenizer_.finish();
  bytes_decoded_ += text.size();
  return text;
}

}  // namespace baton::http
