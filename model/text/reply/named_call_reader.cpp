#include <algorithm>

#include "model/text/reply/call_reader.hpp"
#include "model/text/reply/json_text.hpp"
#include "model/text/reply/markers.hpp"

namespace baton::model {
namespace {

// Compares an expected text, piece by piece, with a streaming text that may not have arrived in full.
class Comparison {
 public:
  explicit Comparison(std::string_view text) : rest_(text) {}

  Comparison& expect(std::string_view part) {
    const std::size_t common = std::min(part.size(), rest_.size());
    agrees_ = agrees_ && rest_.substr(0, common) == part.substr(0, common);
    rest_.remove_prefix(common);
    length_ += part.size();
    return *this;
  }

  // The length of all that was expected, or 0 if the text differs.
  std::size_t length() const { return agrees_ ? length_ : 0; }

 private:
  std::string_view rest_;
  std::size_t length_ = 0;
  bool agrees_ = true;
};

class NamedCallReader : public CallReader {
 public:
  explicit NamedCallReader(const Expectation& expectation)
      : expectation_(expectation), markers_(markers_of(expectation.dialect)) {}

  Progress step(UnreadText& text, AnswerWriter& writer) override {
    if (parameters_) return parameters_->step(text, writer);
    if (place_ == Place::name) return read_name(text, writer);
    if (place_ == Place::before_arguments) return find_arguments(text);
    writer.add_arguments(scanner_.take(text));
    return scanner_.has_ended() ? Progress::ended : Progress::needs_text;
  }

 private:
  enum class Place : std::uint8_t { name, before_arguments, arguments };

  // The usual one first. Where nothing closes a name, it ends where the next marker starts.
  Markers name_ends() const {
    if (expectation_.dialect == ToolDialect::gemma4) return {"{"};
    if (markers_.name_close.empty()) return {"\n", "<"};
    return {markers_.name_close, is_dsml(expectation_.dialect) ? "\"/>" : markers_.call_close};
  }

  // Names are not escaped and may hold anything, so the text is compared with each, and the longest wins.
  Progress read_name(UnreadText& text, AnswerWriter& writer) {
    const Markers ends = name_ends();
    std::size_t longest = 0;
    for (const Tool& tool : expectation_.tools) {
      for (const std::string_view end : ends) {
        const std::size_t length =
            Comparison(text.rest()).expect(markers_.name_open).expect(tool.name).expect(end).length();
        if (length > longest) tool_ = &tool;
        longest = std::max(longest, length);
      }
    }
    if (longest == 0) return Progress::failed;
    if (longest > text.rest().size()) return Progress::needs_text;
    const std::size_t taken = markers_.name_close.empty() ? longest - 1 : longest;
    const bool has_arguments = text.take(taken).ends_with(markers_.name_close);
    writer.begin_call(tool_->name);
    place_ = Place::before_arguments;
    return has_arguments ? Progress::going : Progress::ended;
  }

  // Models whose dialect has parameters also write plain JSON at times.
  Progress find_arguments(UnreadText& text) {
    if (!text.skip_spaces()) return Progress::needs_text;
    if (expectation_.dialect == ToolDialect::gemma4) {
      parameters_ = read_gemma_arguments();
    } else if (text.rest().starts_with('{')) {
      place_ = Place::arguments;
    } else if (is_dsml(expectation_.dialect)) {
      parameters_ = read_dsml_parameters();
    } else if (!markers_.key_open.empty()) {
      parameters_ = read_xml_parameters(expectation_.dialect, *tool_);
    } else {
      return pass_fence(text);
    }
    return Progress::going;
  }

  Progress pass_fence(UnreadText& text) const {
    const auto marker = text.peek_marker({markers_.fence_open, markers_.fence_close, markers_.call_close});
    if (!marker) return Progress::needs_text;
    if (marker->empty()) return Progress::failed;
    if (marker == markers_.call_close) return Progress::ended;
    text.take(marker->size());
    return Progress::going;
  }

  const Expectation& expectation_;
  const CallMarkers& markers_;
  Place place_ = Place::name;
  const Tool* tool_ = nullptr;
  JsonScanner scanner_;
  std::unique_ptr<CallReader> parameters_;
};

}  // namespace

std::unique_ptr<CallReader> read_named_call(const Expectation& expectation) {
  return std::make_unique<NamedCallReader>(expectation);
}

}  // namespace baton::model
