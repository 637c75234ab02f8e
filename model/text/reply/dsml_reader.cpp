// Turns <｜DSML｜parameter name="key" string="true">text</｜DSML｜parameter> elements into one JSON object.
// With string="false", the element holds JSON.
#include <string>
#include <utility>

#include "model/text/reply/call_reader.hpp"
#include "model/text/reply/json_text.hpp"
#include "model/text/reply/markers.hpp"
#include "model/text/reply/trailing_spaces.hpp"

namespace baton::model {
namespace {

constexpr std::string_view parameter_open = deepseek_v4_markers.key_open;
constexpr std::string_view parameter_close = deepseek_v4_markers.value_close;

class DsmlReader : public CallReader {
 public:
  Progress step(UnreadText& text, AnswerWriter& writer) override {
    if (place_ == Place::between) return open_parameter(text, writer);
    if (place_ == Place::key) return read_key(text, writer);
    if (place_ == Place::text) return read_text(text, writer);
    if (place_ == Place::before_json) return find_json(text);
    if (place_ == Place::json) return read_json(text, writer);
    return read_rest(text, writer);
  }

 private:
  enum class Place : std::uint8_t { between, key, text, before_json, json, after_json, word };

  Progress go_to(Place place) {
    place_ = place;
    return Progress::going;
  }

  Progress open_parameter(UnreadText& text, AnswerWriter& writer) {
    text.take_spaces();
    const auto marker = text.peek_marker({parameter_open, deepseek_v4_markers.call_close});
    if (!marker) return Progress::needs_text;
    if (marker->empty()) return Progress::failed;
    if (marker != parameter_open) {
      if (has_parameters_) writer.add_arguments("}");
      return Progress::ended;
    }
    text.take(marker->size());
    writer.add_arguments(std::exchange(has_parameters_, true) ? ", \"" : "{\"");
    return go_to(Place::key);
  }

  // An element that does not say what it holds is taken for text.
  Progress read_key(UnreadText& text, AnswerWriter& writer) {
    const Markers ends{dsml_text_follows, dsml_json_follows, "\">"};
    writer.add_arguments(json_escaped(text.take_until(ends)));
    const auto end = text.take_marker(ends);
    if (!end) return Progress::needs_text;
    writer.add_arguments(end == dsml_json_follows ? "\": " : "\": \"");
    return go_to(end == dsml_json_follows ? Place::before_json : Place::text);
  }

  Progress read_text(UnreadText& text, AnswerWriter& writer) {
    writer.add_arguments(json_escaped(text.take_until({parameter_close})));
    if (!text.take_marker({parameter_close})) return Progress::needs_text;
    writer.add_arguments("\"");
    return go_to(Place::between);
  }

  Progress find_json(UnreadText& text) {
    if (!text.skip_spaces()) return Progress::needs_text;
    scanner_ = {};
    const char first = text.rest().front();
    return go_to(first == '{' || first == '[' || first == '"' ? Place::json : Place::word);
  }

  Progress read_json(UnreadText& text, AnswerWriter& writer) {
    writer.add_arguments(scanner_.take(text));
    return scanner_.has_ended() ? go_to(Place::after_json) : Progress::needs_text;
  }

  // A word that is not JSON becomes a string, which keeps the object valid.
  Progress read_rest(UnreadText& text, AnswerWriter& writer) {
    spaces_.pass(text.take_until({parameter_close}), held_);
    if (!text.take_marker({parameter_close})) return Progress::needs_text;
    spaces_.release();
    const std::string rest = std::exchange(held_, {});
    writer.add_arguments(place_ == Place::word && json_type_of(rest) == 0 ? json_quoted(rest) : rest);
    return go_to(Place::between);
  }

  Place place_ = Place::between;
  bool has_parameters_ = false;
  JsonScanner scanner_;
  TrailingSpaces spaces_;
  std::string held_;
};

}  // namespace

std::unique_ptr<CallReader> read_dsml_parameters() {
  return std::make_unique<DsmlReader>();
}

}  // namespace baton::model
