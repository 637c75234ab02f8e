#include "model/text/reply/reasoning_splitter.hpp"

#include "model/text/reply/markers.hpp"

namespace baton::model {

ReasoningSplitter::ReasoningSplitter(Reasoning start)
    : place_(start == Reasoning::over ? Place::answer : Place::start), is_open_(start == Reasoning::open) {}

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
  if (place_ == Place::before_reasoning) return skip_spaces_before(Place::reasoning);
  if (place_ == Place::reasoning) return read_reasoning(parts);
  if (place_ == Place::before_answer) return skip_spaces_before(Place::answer);
  parts.answer += text_.take_rest();
  return false;
}

// A model may write <think> even though its prompt ends with one.
bool ReasoningSplitter::read_start(Parts& parts) {
  spaces_.pass(text_.take_spaces(), parts.answer);
  const auto marker = text_.take_marker({think_open});
  if (!marker) return false;
  is_open_ = is_open_ || marker == think_open;
  const std::string spaces = spaces_.release();
  if (!is_open_) parts.answer += spaces;
  place_ = is_open_ ? Place::before_reasoning : Place::answer;
  return true;
}

bool ReasoningSplitter::read_reasoning(Parts& parts) {
  spaces_.pass(text_.take_until({think_close}), parts.reasoning);
  if (!text_.take_marker({think_close})) return false;
  spaces_.release();
  is_open_ = false;
  place_ = Place::before_answer;
  return true;
}

bool ReasoningSplitter::skip_spaces_before(Place next) {
  if (!text_.skip_spaces()) return false;
  place_ = next;
  return true;
}

}  // namespace baton::model
