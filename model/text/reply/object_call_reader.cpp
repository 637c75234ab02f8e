#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "model/text/reply/call_reader.hpp"
#include "model/text/reply/json_text.hpp"

namespace baton::model {
namespace {

class ObjectCallReader : public CallReader {
 public:
  ObjectCallReader(const Expectation& expectation, bool has_marker)
      : expectation_(expectation), has_marker_(has_marker) {}

  Progress step(UnreadText& text, AnswerWriter& writer) override {
    if (place_ == Place::key) return read_key(text);
    if (place_ == Place::value) return read_value(text, writer);
    if (!text.skip_spaces()) return Progress::needs_text;
    const char next = text.rest().front();
    if (place_ == Place::before_object) return pass(text, '{', Place::before_key);
    if (place_ == Place::before_colon) return pass(text, ':', Place::before_value);
    if (place_ == Place::before_value) return start_value(next, writer);
    if (next == '}') return close(text, writer);
    if (place_ == Place::after_value) return pass(text, ',', Place::before_key);
    return next == '"' ? start_token(Place::key) : Progress::failed;
  }

 private:
  enum class Place : std::uint8_t {
    before_object,
    before_key,
    key,
    before_colon,
    before_value,
    value,
    after_value
  };
  enum class Member : std::uint8_t { name, streamed_arguments, held_arguments, other };

  Progress pass(UnreadText& text, char punctuation, Place next) {
    if (text.rest().front() != punctuation) return Progress::failed;
    text.take(1);
    place_ = next;
    return Progress::going;
  }

  Progress start_token(Place place) {
    scanner_ = {};
    token_.clear();
    place_ = place;
    return Progress::going;
  }

  Progress read_key(UnreadText& text) {
    token_ += scanner_.take(text);
    if (!scanner_.has_ended()) return Progress::needs_text;
    const bool is_arguments = token_ == R"("arguments")" || token_ == R"("parameters")";
    if (token_ == R"("name")" && !name_) {
      member_ = Member::name;
    } else if (is_arguments && !has_arguments_) {
      member_ = Member::held_arguments;
    } else {
      member_ = Member::other;
      // Llama 3.3 adds "type": "function".
      if (!is_surely_call() && token_ != R"("type")") return Progress::failed;
    }
    place_ = Place::before_colon;
    return Progress::going;
  }

  Progress start_value(char first, AnswerWriter& writer) {
    if (member_ == Member::held_arguments) {
      has_arguments_ = true;
      begin_if_known(writer);
      if (writer.is_in_call() && first == '{') member_ = Member::streamed_arguments;
    }
    return start_token(Place::value);
  }

  Progress read_value(UnreadText& text, AnswerWriter& writer) {
    const std::string_view part = scanner_.take(text);
    if (member_ == Member::streamed_arguments) {
      writer.add_arguments(part);
    } else {
      token_ += part;
    }
    if (!scanner_.has_ended()) return Progress::needs_text;
    if (member_ == Member::name && !accept_name()) return Progress::failed;
    // Some models write the object inside a string, as OpenAI's API does.
    if (member_ == Member::held_arguments && token_ != "null")
      arguments_ = json_unquoted(token_).value_or(token_);
    begin_if_known(writer);
    if (writer.is_in_call()) writer.add_arguments(std::exchange(arguments_, {}));
    place_ = Place::after_value;
    return Progress::going;
  }

  bool accept_name() {
    name_ = json_unquoted(token_);
    const std::vector<Tool>& tools = expectation_.tools;
    return std::any_of(tools.begin(), tools.end(), [&](const Tool& tool) { return tool.name == name_; });
  }

  bool is_surely_call() const { return has_marker_ || (name_ && has_arguments_); }

  void begin_if_known(AnswerWriter& writer) const {
    if (name_ && is_surely_call() && !writer.is_in_call()) writer.begin_call(*name_);
  }

  // A name alone is a call too, unless the answer has a format, which may well ask for a name.
  Progress close(UnreadText& text, AnswerWriter& writer) const {
    text.take(1);
    if (name_ && !writer.is_in_call() && expectation_.content_format.empty()) writer.begin_call(*name_);
    return Progress::ended;
  }

  const Expectation& expectation_;
  bool has_marker_;
  Place place_ = Place::before_object;
  Member member_ = Member::other;
  JsonScanner scanner_;
  std::string token_;  // The key or the value so far.
  std::optional<std::string> name_;
  bool has_arguments_ = false;
  std::string arguments_;  // Those that came before the name.
};

}  // namespace

std::unique_ptr<CallReader> read_object_call(const Expectation& expectation, bool has_marker) {
  return std::make_unique<ObjectCallReader>(expectation, has_marker);
}

}  // namespace baton::model
