#include "model/text/tokenizer/regex.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/core.h>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <limits>
#include <new>
#include <stdexcept>
#include <string>

#include "model/text/tokenizer/character_classes.hpp"

namespace baton::model {
namespace {

[[noreturn]] void refuse(std::string_view syntax) {
  throw std::runtime_error(fmt::format("the regex syntax '{}' is not supported", syntax));
}

// `rest` starts with the backslash. Returns the escape in PCRE2's terms, and moves past it.
std::string translate_escape(std::string_view& rest) {
  std::string_view escape = rest.substr(0, 2);
  const char letter = escape.back();
  if (letter == 'p' || letter == 'P') {
    escape = rest.substr(0, rest.find('}') + 1);
    if (escape.empty() || escape[2] != '{') refuse(rest);
    // No scripts: by a script's name, PCRE2 also means the characters that it shares with others.
    const bool is_category = escape.size() <= std::string_view("\\p{Lu}").size();
    if (!is_category && !escape.ends_with("{Alphabetic}")) refuse(escape);
  } else if (std::isalnum(static_cast<unsigned char>(letter)) != 0) {
    if (std::string_view("sSdDrntfxAz").find(letter) == std::string_view::npos) refuse(escape);
  }
  rest.remove_prefix(escape.size());
  // PCRE2's own \s also takes U+180E, which has not been a space since Unicode 6.3.
  if (letter == 's') return "\\p{White_Space}";
  if (letter == 'S') return "\\P{White_Space}";
  return std::string(escape);
}

// Takes an escape in PCRE2's terms, and changes only those that stand for a property.
std::string with_recent_characters(const std::string& escape, bool in_class) {
  const char letter = escape.back() == '}' ? escape[1] : escape.back();
  const bool is_digit = letter == 'd' || letter == 'D';
  if ((!is_digit && letter != 'p' && letter != 'P') || escape.ends_with("{White_Space}")) return escape;
  std::string property = is_digit ? "Nd" : escape.substr(3, escape.size() - 4);
  bool is_complement = letter == 'D' || letter == 'P';
  if (property.starts_with('^')) {
    is_complement = !is_complement;
    property.erase(0, 1);
  }
  if (property.empty() || std::isupper(static_cast<unsigned char>(property.front())) == 0) refuse(escape);
  if (!in_class) return fmt::format("[{}{}]", is_complement ? "^" : "", class_of_property(property, false));
  if (is_complement && property == "Alphabetic") refuse(escape);
  return class_of_property(property, is_complement);
}

// Oniguruma nests and intersects classes, repeats an interval that a + follows, and has its own (?m).
void refuse_ambiguous_start(std::string_view rest, bool in_class) {
  if (in_class && (rest.starts_with('[') || rest.starts_with("&&"))) refuse(rest.substr(0, 2));
  if (in_class) return;
  for (const std::string_view syntax : {"}+", "{,", "(?m"}) {
    if (rest.starts_with(syntax)) refuse(syntax);
  }
}

std::string translate(std::string_view rest, bool has_recent_characters) {
  std::string pattern;
  bool in_class = false;
  while (!rest.empty()) {
    if (rest.front() == '\\') {
      const std::string escape = translate_escape(rest);
      pattern += has_recent_characters ? with_recent_characters(escape, in_class) : escape;
      continue;
    }
    refuse_ambiguous_start(rest, in_class);
    if (rest.front() == '[') in_class = true;
    if (rest.front() == ']') in_class = false;
    pattern += rest.front();
    rest.remove_prefix(1);
  }
  return pattern;
}

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// Backtracking over a run of millions of spaces is linear work, yet exceeds PCRE2's default limit.
std::uint32_t steps_allowed(std::string_view text) {
  constexpr std::size_t most = std::numeric_limits<std::uint32_t>::max();
  return static_cast<std::uint32_t>(std::min(10'000 + 64 * text.size(), most));
}

// One for each thread, because matching writes to it.
class Matcher {
 public:
  Matcher() {
    if (!data_ || !context_) throw std::bad_alloc();
  }

  // The first match at or after `from`, or an empty view at the text's end.
  std::string_view find(const pcre2_code* code, std::string_view text, std::size_t from) {
    pcre2_set_match_limit(context_.get(), steps_allowed(text));
    const int result = pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                   PCRE2_NO_UTF_CHECK, data_.get(), context_.get());
    if (result == PCRE2_ERROR_NOMATCH) return text.substr(text.size());
    if (result < 0) throw std::runtime_error("the tokenizer's regex failed: " + describe(result));
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data_.get());
    return text.substr(bounds[0], bounds[1] - bounds[0]);
  }

 private:
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data_{pcre2_match_data_create(1, nullptr),
                                                                       pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> context_{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

Matcher& matcher() {
  thread_local Matcher instance;
  return instance;
}

std::shared_ptr<pcre2_code> compile_regex(std::string_view pattern, bool has_recent_characters) {
  const std::string translated = translate(pattern, has_recent_characters);
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  // Oniguruma's ^ and $ always match at line ends.
  std::shared_ptr<pcre2_code> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &error_offset, nullptr),
      pcre2_code_free);
  if (!code) throw std::runtime_error(fmt::format("the regex '{}' is invalid: {}", pattern, describe(error)));

  std::uint32_t matches_empty = 0;
  pcre2_pattern_info(code.get(), PCRE2_INFO_MATCHEMPTY, &matches_empty);
  if (matches_empty != 0) {
    throw std::runtime_error(
        fmt::format("the regex '{}' matches empty text, which is not supported", pattern));
  }
  // Where the system forbids generated code this fails, and PCRE2 interprets the pattern.
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  return code;
}

}  // namespace

Regex::Regex(std::string_view pattern)
    : code_(compile_regex(pattern, false)), recent_code_(compile_regex(pattern, true)) {}

const pcre2_code* Regex::code_for(std::string_view text) const {
  return has_recent_character(text) ? recent_code_.get() : code_.get();
}

void Regex::split(std::string_view text, const std::function<void(std::string_view)>& visit) const {
  const pcre2_code* code = code_for(text);
  std::size_t position = 0;
  while (position < text.size()) {
    const std::string_view match = matcher().find(code, text, position);
    const auto start = static_cast<std::size_t>(match.data() - text.data());
    if (start > position) visit(text.substr(position, start - position));
    if (!match.empty()) visit(match);
    position = start + match.size();
  }
}

bool Regex::is_found_in(std::string_view text) const {
  return !matcher().find(code_for(text), text, 0).empty();
}

}  // namespace baton::model
