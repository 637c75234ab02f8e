// Turns the parameters of Qwen3-Coder and GLM into one JSON object. A string is written as it is, and any
// other value as JSON.
#include <string>
#include <utility>

#include "model/text/reply/call_reader.hpp"
#include "model/text/reply/json_text.hpp"
#include "model/text/reply/markers.hpp"

namespace baton::model {
namespace {

std::string parameter_as_json(std::string_view text, JsonTypes allowed) {
  std::string_view value = without_spaces_around(text);
  if (allowed != json_any) value = python_word_as_json(value);
  const JsonTypes type = json_type_of(value);
  const bool is_text =
      type == 0 || type == json_text || ((allowed & type) == 0 && (allowed & json_text) != 0);
  return is_text ? json_quoted(text) : std::string(value);
}

class XmlReader : public CallReader {
 public:
  XmlReader(const CallMarkers& markers, const ParameterTypes& types)
      : markers_(markers), types_(types), margin_and_close_(markers.value_margin) {
    margin_and_close_ += markers.value_close;
  }

  Progress step(UnreadText& text, AnswerWriter& writer) override {
    if (place_ == Place::between) return open_parameter(text, writer);
    if (place_ == Place::key) return read_key(text, writer);
    if (place_ == Place::before_value) return open_value(text);
    if (place_ == Place::margin) {
      return text.take_marker({markers_.value_margin}) ? go_to(Place::value) : Progress::needs_text;
    }
    return read_value(text, writer);
  }

 private:
  enum class Place : std::uint8_t { between, key, before_value, margin, value };

  Progress go_to(Place place) {
    place_ = place;
    return Progress::going;
  }

  Progress open_parameter(UnreadText& text, AnswerWriter& writer) {
    text.take_spaces();
    const auto marker = text.peek_marker({markers_.key_open, markers_.call_close});
    if (!marker) return Progress::needs_text;
    if (marker->empty()) return Progress::failed;
    if (marker == markers_.call_close) {
      if (has_parameters_) writer.add_arguments("}");
      return Progress::ended;
    }
    text.take(marker->size());
    writer.add_arguments(std::exchange(has_parameters_, true) ? ", " : "{");
    return go_to(Place::key);
  }

  Progress read_key(UnreadText& text, AnswerWriter& writer) {
    held_ += text.take_until({markers_.key_close});
    if (!text.take_marker({markers_.key_close})) return Progress::needs_text;
    allowed_ = types_.of(held_);
    writer.add_arguments(json_quoted(std::exchange(held_, {})) + (is_text() ? ": \"" : ": "));
    return go_to(markers_.value_open.empty() ? Place::margin : Place::before_value);
  }

  Progress open_value(UnreadText& text) {
    text.take_spaces();
    const auto marker = text.take_marker({markers_.value_open});
    if (!marker) return Progress::needs_text;
    return marker->empty() ? Progress::failed : go_to(Place::margin);
  }

  // A value that can only be a string is passed on as it streams.
  Progress read_value(UnreadText& text, AnswerWriter& writer) {
    const Markers ends{margin_and_close_, markers_.value_close};
    held_ += text.take_until(ends);
    if (is_text()) writer.add_arguments(json_escaped(std::exchange(held_, {})));
    if (!text.take_marker(ends)) return Progress::needs_text;
    writer.add_arguments(is_text() ? "\"" : parameter_as_json(std::exchange(held_, {}), allowed_));
    return go_to(Place::between);
  }

  bool is_text() const { return allowed_ == json_text; }

  const CallMarkers& markers_;
  const ParameterTypes& types_;
  std::string margin_and_close_;
  Place place_ = Place::between;
  bool has_parameters_ = false;
  JsonTypes allowed_ = json_any;
  std::string held_;  // The key or the value so far.
};

}  // namespace

std::unique_ptr<CallReader> read_xml_parameters(ToolDialect dialect, const Tool& tool) {
  return std::make_unique<XmlReader>(markers_of(dialect), tool.types);
}

}  // namespace baton::model
