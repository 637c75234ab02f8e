// Echo yields the prompt tokens that are reported before an answer, for `echo` or prompt logprobs. Each Piece
// is made only when it is taken.
#pragma once

#include <cstddef>
#include <vector>

#include "actors/front/gateway/api/piece.hpp"
#include "actors/front/gateway/api/question.hpp"
#include "model/text/tokenizer/detokenizer.hpp"

namespace baton::http {

class Echo {
 public:
  // The question must have `report_from`. The question and the tokenizer must outlive the echo.
  Echo(const Question& question, const model::Tokenizer& tokenizer);

  void set_scores(std::vector<model::SampledToken> scores) { scores_ = std::move(scores); }
  bool has_piece() const { return next_ < prompt_.tokens.size(); }
  Piece take_piece();

 private:
  std::string decode(model::Token token, bool is_last);

  const Prompt& prompt_;
  const model::Tokenizer& tokenizer_;
  model::Detokenizer detokenizer_;
  std::vector<model::SampledToken> scores_;  // From the second reported token on, if logprobs were asked for.
  std::size_t first_;
  std::size_t next_;
  std::size_t bytes_decoded_ = 0;
};

}  // namespace baton::http
