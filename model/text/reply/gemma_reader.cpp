// Turns Gemma 4's arguments, such as {city:<|"|>Oslo<|"|>,days:[1,2]}, into JSON. The model also writes
// JSON's own strings at times.
#include <string>
#include <utility>

#include "model/text/reply/call_reader.hpp"
#include "model/text/reply/json_text.hpp"
#include "model/text/reply/markers.hpp"

namespace baton::model {
namespace {

class GemmaReader : public CallReader {
 public:
  Progress step(UnreadText& text, AnswerWriter& writer) override {
    if (place_ == Place::text) return read_text(text, writer);
    if (place_ == Place::json_text) return read_json_text(text, writer);
    if (place_ == Place::word) return read_word(text, writer);
    if (!text.skip_spaces()) return Progress::needs_text;
    if (place_ == Place::before_item) return start_item(text, writer);
    return read_punctuation(text, writer);
  }

 private:
  // An item is a key or a value. A word is an item without quotes or brackets.
  enum class Place : std::uint8_t { before_item, text, json_text, word, after_item };

  Progress go_to(Place place) {
    place_ = place;
    return Progress::going;
  }

  Progress start_item(UnreadText& text, AnswerWriter& writer) {
    const char first = text.rest().front();
    if (std::exchange(is_just_opened_, false) && first == closers_.back()) return close(text, writer);
    if (!is_key_ && (first == '{' || first == '[')) {
      writer.add_arguments(text.take(1));
      is_key_ = first == '{';
      closers_ += is_key_ ? '}' : ']';
      is_just_opened_ = true;
      return Progress::going;
    }
    const auto quote = text.take_marker({gemma4_quote});
    if (!quote) return Progress::needs_text;
    if (quote->empty()) {
      scanner_ = {};
      return go_to(first == '"' ? Place::json_text : Place::word);
    }
    writer.add_arguments("\"");
    return go_to(Place::text);
  }

  Progress read_text(UnreadText& text, AnswerWriter& writer) {
    writer.add_arguments(json_escaped(text.take_until({gemma4_quote})));
    if (!text.take_marker({gemma4_quote})) return Progress::needs_text;
    writer.add_arguments("\"");
    return go_to(Place::after_item);
  }

  Progress read_json_text(UnreadText& text, AnswerWriter& writer) {
    writer.add_arguments(scanner_.take(text));
    return scanner_.has_ended() ? go_to(Place::after_item) : Progress::needs_text;
  }

  // A value that is not JSON becomes a string, which keeps the object valid.
  Progress read_word(UnreadText& text, AnswerWriter& writer) {
    word_ += text.take(text.rest().find_first_of(is_key_ ? ":,{}[]<" : ",{}[]<"));
    if (text.empty()) return Progress::needs_text;
    const std::string whole = std::exchange(word_, {});
    const std::string_view word = without_spaces_around(whole);
    if (word.empty()) return Progress::failed;
    const std::string_view value = python_word_as_json(word);
    writer.add_arguments(is_key_ || json_type_of(value) == 0 ? json_quoted(word) : std::string(value));
    return go_to(Place::after_item);
  }

  Progress read_punctuation(UnreadText& text, AnswerWriter& writer) {
    const char next = text.rest().front();
    if (!is_key_ && next == closers_.back()) return close(text, writer);
    if (next != (is_key_ ? ':' : ',')) return Progress::failed;
    text.take(1);
    writer.add_arguments(is_key_ ? ": " : ", ");
    is_key_ = !is_key_ && closers_.back() == '}';
    return go_to(Place::before_item);
  }

  Progress close(UnreadText& text, AnswerWriter& writer) {
    writer.add_arguments(text.take(1));
    closers_.pop_back();
    is_key_ = false;
    return closers_.empty() ? Progress::ended : go_to(Place::after_item);
  }

  Place place_ = Place::before_item;
  std::string closers_;  // Of the objects and arrays that are open.
  bool is_just_opened_ = false;
  bool is_key_ = false;
  JsonScanner scanner_;
  std::string word_;
};

}  // namespace

std::unique_ptr<CallReader> read_gemma_arguments() {
  return std::make_unique<GemmaReader>();
}

}  // namespace baton::model
