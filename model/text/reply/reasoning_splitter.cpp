#include "model/text/reply/reasoning_splitter.hpp"

#include "model/text/reply/markers.hpp"

namespace baton::model {

ReasoningSplitter::ReasoningSplitter(const Expectation& expectation)
    : markers_(markers_of(expectation.reasoning_dialect)),
      is_open_(expectation.reasoning == Reasoning::open),
      trims_(expectation.trims_reasoning) {
  if (expectation.reasoning == Reasoning::over) place_ = Place::answer;
  if (is_open_ && expectation.continues_message) place_ = Place::reasoning;
}

ReasoningSplitter::Parts ReasoningSplitter::push(std::string_view piece) {
  text_.append(piece);
  Parts parts;
  while (!text_.empty() && step(parts)) continue;
  return parts;
}

ReasoningSplitter::Parts ReasoningSplitter::finish() {
  Parts parts;
  std::string& part = is_open_ ? parts.reasoning : parts.answer;
  part = spaces_.release();
  part += text_.take_rest();
  return parts;
}

bool ReasoningSplitter::step(Parts& parts) {
  if (place_ == Place::start) return read_start(parts);
  if (place_ == Place::before_reasoning) return skip_spaces_before(Place::reasoning, parts);
  if (place_ == Place::reasoning) return read_reasoning(parts);
  if (place_ == Place::before_answer) return skip_spaces_before(Place::answer, parts);
  parts.answer += text_.take_rest();
  return false;
}

// A model may write <think> even though its prompt ends with one.
bool ReasoningSplitter::read_start(Parts& parts) {
  spaces_.pass(text_.take_spaces(), parts.answer);
  const auto marker = text_.take_marker({markers_.open});
  if (!marker) return false;
  is_open_ = is_open_ || marker == markers_.open;
  const std::string spaces = spaces_.release();
  if (is_open_) {
    trim(spaces + std::string(*marker), parts);
  } else {
    parts.answer += spaces;
  }
  place_ = is_open_ ? Place::before_reasoning : Place::answer;
  return true;
}

bool ReasoningSplitter::read_reasoning(Parts& parts) {
  spaces_.pass(text_.take_until({markers_.close}), parts.reasoning);
  if (!text_.take_marker({markers_.close})) return false;
  trim(spaces_.release() + std::string(markers_.close), parts);
  is_open_ = false;
  place_ = Place::before_answer;
  return true;
}

bool ReasoningSplitter::skip_spaces_before(Place next, Parts& parts) {
  trim(text_.take_spaces(), parts);
  if (text_.empty()) return false;
  place_ = next;
  return true;
}

void ReasoningSplitter::trim(std::string_view text, Parts& parts) const {
  if (!trims_) parts.reasoning += text;
}

}  // namespace baton::model
