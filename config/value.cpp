#include "config/value.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <span>

#include "config/config.hpp"
#include "config/nearest.hpp"

namespace baton::config {
namespace {

using std::chrono::milliseconds;

struct Unit {
  std::string_view name;
  double worth;  // In milliseconds or bytes.
};

constexpr std::array<Unit, 4> units{{{"ms", 1}, {"s", 1000}, {"m", 60'000}, {"h", 3'600'000}}};
constexpr std::chrono::hours longest_duration{1000};

constexpr std::array<Unit, 9> size_units{{{"B", 1},
                                          {"kB", 1e3},
                                          {"MB", 1e6},
                                          {"GB", 1e9},
                                          {"TB", 1e12},
                                          {"KiB", 0x1p10},
                                          {"MiB", 0x1p20},
                                          {"GiB", 0x1p30},
                                          {"TiB", 0x1p40}}};
constexpr double largest_size = 1e17;

constexpr std::string_view comma_advice = "a comma could mark decimals or thousands, so write 1.5 or 1500";

bool is_same_word(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, [](unsigned char one, unsigned char other) {
    return std::tolower(one) == std::tolower(other);
  });
}

bool is_control(char letter) {
  return std::iscntrl(static_cast<unsigned char>(letter)) != 0;
}

// Trims both ends. Text copied from a document may have a no-break space before a unit.
std::string_view without_spaces(std::string_view text) {
  for (const std::string_view space : {" ", "\u00A0", "\u202F"}) {
    while (text.starts_with(space)) text.remove_prefix(space.size());
    while (text.ends_with(space)) text.remove_suffix(space.size());
  }
  return text;
}

bool is_variable_name(std::string_view text) {
  const auto is_allowed = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return !text.empty() && std::ranges::all_of(text, is_allowed);
}

// Whether the text is a variable as shells, Kubernetes, Windows or template engines write one.
bool looks_like_variable(std::string_view text) {
  for (const std::string_view mark : {"${", "$(", "{{"}) {
    if (text.find(mark) != std::string_view::npos) return true;
  }
  if (text.starts_with('$')) return is_variable_name(text.substr(1));
  return text.size() > 2 && text.starts_with('%') && text.ends_with('%') &&
         is_variable_name(text.substr(1, text.size() - 2));
}

std::string did_you_mean(std::string_view text) {
  return "did you mean " + quote(text) + "?";
}

}  // namespace

std::string quote(std::string_view text) {
  std::size_t length = std::min<std::size_t>(text.size(), 100);
  while (length < text.size() && (text[length] & 0xC0) == 0x80) ++length;  // To the end of a character.
  std::string shown(text.substr(0, length));
  std::replace_if(shown.begin(), shown.end(), is_control, ' ');
  return '"' + shown + (length < text.size() ? "...\"" : "\"");
}

std::optional<std::string> variable_named_by(std::string_view text) {
  if (!text.starts_with("${") || !text.ends_with('}')) return std::nullopt;
  const std::string_view name = text.substr(2, text.size() - 3);
  return is_variable_name(name) ? std::optional(std::string(name)) : std::nullopt;
}

bool Value::boolean() const {
  const auto* flag = std::get_if<bool>(&content_);
  if (flag == nullptr) refuse_unquoted("true or false");
  return *flag;
}

std::int64_t Value::long_integer(std::int64_t least, std::int64_t most) const {
  const auto* number = std::get_if<std::int64_t>(&content_);
  if (number == nullptr || *number < least || *number > most) {
    refuse_unquoted(fmt::format("a whole number from {} to {}", least, most));
  }
  return *number;
}

std::vector<int> Value::integers(int least, int most) const {
  const auto* numbers = std::get_if<Integers>(&content_);
  const auto in_range = [=](std::int64_t number) { return number >= least && number <= most; };
  if (numbers == nullptr || !std::all_of(numbers->begin(), numbers->end(), in_range)) {
    refuse_unquoted(fmt::format("a list of whole numbers from {} to {}, such as [0, 1]", least, most));
  }
  return {numbers->begin(), numbers->end()};
}

int Value::one_of(std::initializer_list<int> choices) const {
  const auto* number = std::get_if<std::int64_t>(&content_);
  if (number == nullptr || std::find(choices.begin(), choices.end(), *number) == choices.end()) {
    refuse_unquoted(fmt::format("one of {}", fmt::join(choices, ", ")));
  }
  return static_cast<int>(*number);
}

double Value::fraction() const {
  double number = 0;
  if (const auto* whole = std::get_if<std::int64_t>(&content_)) number = static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&content_)) number = *real;
  const bool in_range = number > 0 && number <= 1;
  if (!in_range) refuse_unquoted("a number above 0 and at most 1, such as 0.85");
  return number;
}

double Value::share() const {
  double number = -1;
  if (const auto* whole = std::get_if<std::int64_t>(&content_)) number = static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&content_)) number = *real;
  const bool in_range = number >= 0 && number <= 1;
  if (!in_range) refuse_unquoted("a number from 0 to 1, such as 0.001");
  return number;
}

double Value::number(double least, double most) const {
  double number = NAN;
  if (const auto* whole = std::get_if<std::int64_t>(&content_)) number = static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&content_)) number = *real;
  const bool in_range = number >= least && number <= most;
  if (!in_range) refuse_unquoted(fmt::format("a number from {} to {}", least, most));
  return number;
}

Value::Texts Value::texts(std::string_view example) const {
  const auto* texts = std::get_if<Texts>(&content_);
  if (texts == nullptr || texts->empty())
    refuse(fmt::format("a list of texts in quotes, such as [{}]", quote(example)));
  return *texts;
}

bool Value::is_empty_list() const {
  const auto* texts = std::get_if<Texts>(&content_);
  return texts != nullptr && texts->empty();
}

bool Value::has_text(std::string_view part) const {
  const auto* text = std::get_if<std::string>(&content_);
  return text != nullptr && text->find(part) != std::string::npos;
}

std::string Value::text() const {
  const auto* text = std::get_if<std::string>(&content_);
  if (text == nullptr) refuse("text in quotes");
  if (text->empty()) throw ConfigError(subject_ + " must not be empty");
  if (std::any_of(text->begin(), text->end(), is_control)) {
    throw ConfigError(subject_ + " holds a control character; a backslash is written \\\\");
  }
  return *text;
}

std::string Value::json_object() const {
  const auto* text = std::get_if<std::string>(&content_);
  const bool is_object = text != nullptr && nlohmann::json::parse(*text, nullptr, false).is_object();
  if (!is_object) refuse("a JSON object in quotes", R"(an example is '{"name": false}')");
  return *text;
}

std::string Value::label() const {
  std::string label = text();
  const auto is_plain = [](unsigned char letter) { return letter < 128 && std::isalnum(letter) != 0; };
  const auto is_allowed = [&](char letter) {
    return is_plain(letter) || std::strchr("-_.", letter) != nullptr;
  };
  if (label.size() > 63 || !is_plain(label.front()) || !std::ranges::all_of(label, is_allowed))
    refuse("a letter or digit, and then up to 62 letters, digits, hyphens, underscores or dots");
  return label;
}

std::string Value::secret() const {
  if (!std::holds_alternative<std::string>(content_)) throw ConfigError(subject_ + " must be text in quotes");
  std::string key = text();
  const auto is_visible = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (!std::ranges::all_of(key, is_visible)) throw ConfigError(subject_ + " must be ASCII, without spaces");
  return key;
}

std::string Value::secret_or_variable() const {
  std::string key = secret();
  if (looks_like_variable(key) && !variable_named_by(key)) {
    throw ConfigError(subject_ + R"( looks like a variable, but only a whole "${NAME}" is expanded; )" +
                      "if this is the key itself, put it in a key file");
  }
  return key;
}

std::string Value::word(Words choices) const {
  const std::string wanted = fmt::format("one of \"{}\"", fmt::join(choices, "\", \""));
  const auto* text = std::get_if<std::string>(&content_);
  if (text == nullptr) refuse(wanted);
  for (const std::string_view choice : choices) {
    if (is_same_word(choice, *text)) return std::string(choice);
  }
  const auto guess = nearest(*text, std::span(choices.begin(), choices.size()));
  refuse(wanted, guess ? did_you_mean(*guess) : "");
}

milliseconds Value::duration(milliseconds least) const {
  constexpr std::string_view wanted = "a duration with a unit (ms, s, m or h)";
  if (std::holds_alternative<std::int64_t>(content_) || std::holds_alternative<double>(content_)) {
    refuse(wanted, did_you_mean(written() + "s"));
  }
  if (!std::holds_alternative<std::string>(content_)) refuse(wanted);

  const std::optional<Quantity> given = quantity();
  if (!given) refuse(wanted, "an example is \"10s\"");
  const double count = given->count;
  const std::string_view name = given->unit;
  if (name.empty()) refuse(wanted, did_you_mean(fmt::format("{}s", count)));
  if (name.starts_with(',')) refuse(wanted, comma_advice);
  const auto* unit = std::find_if(units.begin(), units.end(), [&](Unit each) { return each.name == name; });
  if (unit == units.end()) refuse(wanted, "an example is \"10s\"");

  const std::chrono::duration<double, std::milli> exact(count * unit->worth);
  if (!std::isfinite(count) || exact < least || exact > longest_duration) {
    refuse(fmt::format("from {}ms to {}h", least.count(), longest_duration.count()));
  }
  return std::chrono::round<milliseconds>(exact);
}

std::int64_t Value::size(std::int64_t least) const {
  const std::optional<Quantity> given = quantity();
  const auto is_given = [&](Unit unit) { return given && is_same_word(unit.name, given->unit); };
  const auto* unit = std::find_if(size_units.begin(), size_units.end(), is_given);
  if (!given || unit == size_units.end()) refuse_size(given);
  const double bytes = given->count * unit->worth;
  const bool in_range = bytes >= static_cast<double>(least) && bytes <= largest_size;
  if (!in_range) refuse(fmt::format("from {}B to 100000TB", least));
  return std::llround(bytes);
}

std::optional<Value::Quantity> Value::quantity() const {
  const auto* text = std::get_if<std::string>(&content_);
  if (text == nullptr) return std::nullopt;
  double count = 0;
  const std::string_view all = without_spaces(*text);
  const auto [rest, error] = std::from_chars(all.begin(), all.end(), count);
  if (error != std::errc()) return std::nullopt;
  return Quantity{count, without_spaces({rest, all.end()})};
}

std::string Value::written() const {
  if (const auto* flag = std::get_if<bool>(&content_)) return fmt::to_string(*flag);
  if (const auto* whole = std::get_if<std::int64_t>(&content_)) return fmt::to_string(*whole);
  if (const auto* real = std::get_if<double>(&content_)) {
    const std::string text = fmt::to_string(*real);
    return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
  }
  if (const auto* text = std::get_if<std::string>(&content_)) return quote(*text);
  if (const auto* list = std::get_if<Integers>(&content_)) return fmt::format("[{}]", fmt::join(*list, ", "));
  if (std::holds_alternative<Texts>(content_)) return "an array";
  return std::string(std::get<Other>(content_).kind);
}

void Value::fail(std::string_view problem) const {
  throw ConfigError(fmt::format("{} {}", subject_, problem));
}

void Value::refuse(std::string_view wanted, std::string_view advice) const {
  const std::string_view separator = advice.empty() ? "" : "; ";
  throw ConfigError(fmt::format("{} must be {}, not {}{}{}", subject_, wanted, written(), separator, advice));
}

void Value::refuse_size(const std::optional<Quantity>& given) const {
  constexpr std::string_view wanted = "a size with a unit (B, kB, MB, GB, TB, or KiB to TiB)";
  if (std::holds_alternative<std::int64_t>(content_) || std::holds_alternative<double>(content_)) {
    refuse(wanted, did_you_mean(written() + "GB"));
  }
  if (!given) refuse(wanted, "an example is \"300GB\"");
  if (given->unit.empty()) refuse(wanted, did_you_mean(fmt::format("{}GB", given->count)));
  if (given->unit.starts_with(',')) refuse(wanted, comma_advice);
  const std::string start = fmt::format("{}{}", given->count, given->unit);
  for (const Unit unit : size_units) {
    if (!is_same_word(unit.name, std::string(given->unit) + "B")) continue;
    if (unit.name.ends_with("iB")) refuse(wanted, did_you_mean(start + "B"));
    refuse(wanted,
           fmt::format(R"(it could be "{0}B", in powers of 1000, or "{0}iB", in powers of 1024)", start));
  }
  refuse(wanted, "an example is \"300GB\"");
}

void Value::refuse_unquoted(std::string_view wanted) const {
  refuse(wanted, std::holds_alternative<std::string>(content_) ? "it takes no quotes" : "");
}

}  // namespace baton::config
