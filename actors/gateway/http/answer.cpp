#include "actors/gateway/http/answer.hpp"

#include <algorithm>
#include <utility>

namespace baton::http {
namespace {

using Start = model::Detokenizer::Start;

bool starts_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U;
}

}  // namespace

Answer::Answer(Api api, const CompletionRequest& request, const model::Tokenizer& tokenizer)
    : detokenizer_(tokenizer, api == Api::chat ? Start::new_text : Start::continuation),
      matcher_(request.stop),
      end_tokens_(request.generation.end_tokens) {}

void Answer::add(model::SampledToken sampled) {
  const bool ends = std::find(end_tokens_.begin(), end_tokens_.end(), sampled.token) != end_tokens_.end();
  const std::string decoded = ends ? std::string() : detokenizer_.push(sampled.token);
  backlog_.push_back({.sampled = std::move(sampled), .text = matcher_.push(decoded), .offset = characters_});
  characters_ += std::count_if(decoded.begin(), decoded.end(), starts_character);
  ++token_count_;
}

void Answer::finish() {
  if (matcher_.matched()) return;
  tail_ = matcher_.push(detokenizer_.finish());
  tail_ += matcher_.finish();
}

Piece Answer::take_piece() {
  Piece piece = std::move(backlog_.front());
  backlog_.pop_front();
  return piece;
}

}  // namespace baton::http
