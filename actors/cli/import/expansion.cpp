#include "actors/cli/import/expansion.hpp"

#include <algorithm>
#include <utility>

#include "actors/cli/import/arithmetic.hpp"
#include "actors/cli/import/syntax.hpp"
#include "actors/cli/import/text_operators.hpp"

namespace baton::sglang {
namespace {

// A few lines can double a variable again and again.
constexpr std::size_t most_word_bytes = 1 << 20;
constexpr std::size_t most_range_items = 4096;

enum class Quoting { none, double_quotes, document };

// The inside of {a,b} or {01..16}.
std::optional<Words> alternatives_in(std::string_view inside) {
  if (inside.find(',') != inside.npos) return split(inside, ",");
  const Words ends = split(inside, ".");
  if (inside.find("..") == inside.npos || ends.size() < 2 || ends.size() > 3) return std::nullopt;
  const auto first = whole_number(ends[0]);
  const auto last = whole_number(ends[1]);
  const auto step = ends.size() == 3 ? whole_number(ends[2]) : 1;
  if (!first || !last || !step || *step < 1) return std::nullopt;
  return numbers_from(*first, *first <= *last ? *step : -*step, *last, ends[0][0] == '0' ? ends[0].size() : 0)
      .value_or(Words{unknown(inside)});
}

// Whether ${NAME:-text} is a key with a placeholder, and not a key's file, a switch or a count of tokens.
bool is_placeholder(const std::string& name, const Word& text) {
  return is_secret_name(name) && !matches(lower_case(name), "*file* *path* *dir") && !whole_number(text) &&
         !matches(lower_case(text), "[/~.]* $(cat* $(<* `cat* true false yes no on off");
}

// What ${NAME[INDEX]} stands for, before any operator.
struct Parameter {
  std::string name;
  std::string written;  // As in "$NAME" or "${NAME[0]}".
  Words values;
  Words keys;
  bool is_set = false;
  bool is_list = false;  // "${NAME[@]}" is a word for each value.
};

class Expander {
 public:
  Expander(ExpansionContext& context, bool splits, int depth = 0)
      : context_(context), splits_(splits), depth_(depth) {}

  Words expand(std::string_view written, Quoting quoting) {
    add_all(written, quoting);
    end_word();
    return std::move(words_);
  }

  Word key_of(const std::string& name, std::string_view index) {
    Word text = inner(index);
    const Variable* array = context_.variables().use(name);
    if (array != nullptr && array->has_text_keys) return text;
    const std::optional<std::int64_t> number = calculate(text, context_.variables());
    if (!number) return unknown(text);
    return std::to_string(*number < 0 && array != nullptr ? *number + std::ssize(array->keys) : *number);
  }

 private:
  Word inner(std::string_view written, Quoting quoting = Quoting::none) {
    return join(Expander(context_, /*splits=*/false, depth_).expand(written, quoting));
  }

  void add(std::string_view text) {
    context_.spend(text.size() + 1);
    if (!word_) word_.emplace();
    *word_ += text;
    if (word_->size() > most_word_bytes) context_.place().fail("the variables expand to more than 1 MiB");
  }

  void end_word() {
    if (!word_) return;
    context_.spend(sizeof(Word));
    words_.push_back(*std::exchange(word_, std::nullopt));
  }

  void add_value(std::string_view value, Quoting quoting) {
    if (!splits_ || quoting != Quoting::none) return add(value);
    const bool has_own = context_.variables().use("IFS") != nullptr;
    const Word separators = has_own ? context_.variables().value_of("IFS") : " \t\n";
    while (!value.empty()) {
      const std::string_view piece = take(value, value.find_first_of(separators));
      if (!piece.empty()) add(piece);
      if (!take(value, 1).empty()) end_word();
    }
  }

  void add_all(std::string_view rest, Quoting quoting) {
    if (++depth_ > most_nesting) context_.place().fail("the variables nest too deeply");
    context_.spend(rest.size());
    while (!rest.empty()) {
      if (rest.starts_with('$') && add_short_parameter(rest, quoting)) continue;
      const bool is_plain = std::string_view("$`'\"\\").find(rest.front()) == rest.npos;
      add_part(take(rest, is_plain ? 1 : part_length(rest, quoting != Quoting::none, context_.place())),
               quoting);
    }
    --depth_;
  }

  void add_part(std::string_view part, Quoting quoting) {
    const auto inside = [&](std::size_t before, std::size_t after) {
      return part.substr(before, part.size() - before - after);
    };
    if (part.size() == 1) {
      // A blank, or a quote within quotes, comes only in the text of ${NAME:-text}.
      if (part == " ") return add_value(part, quoting);
      if (part != "\"" || quoting == Quoting::document) add(part);
      return;
    }
    if (part.starts_with('\\')) return add_escaped(part, quoting);
    if (part.starts_with('\'')) return add(inside(1, 1));
    if (part.starts_with("$'")) return add(with_escapes_read(inside(2, 1)));
    if (part.starts_with('"')) {
      // "" is one empty word, but an empty list gives no word.
      if (!matches(std::string(inside(1, 1)), "$@ ${*@*}")) add("");
      return add_all(inside(1, 1), Quoting::double_quotes);
    }
    if (part.starts_with("${")) return add_braces(inside(2, 1), quoting);
    if (part.starts_with("$((") && part.ends_with("))")) return add(calculated(inside(3, 2)));
    add_value(context_.resolved(context_.output_of(inside(part.starts_with('$') ? 2 : 1, 1))), quoting);
  }

  void add_escaped(std::string_view pair, Quoting quoting) {
    if (pair.back() == '\n') return;
    const std::string_view special = quoting == Quoting::document ? "\\$`" : "\\$`\"";
    add(quoting == Quoting::none || special.find(pair.back()) != special.npos ? pair.substr(1) : pair);
  }

  Word calculated(std::string_view written) {
    const Word expression = inner(written);
    const std::optional<std::int64_t> number = calculate(expression, context_.variables());
    return number ? std::to_string(*number) : unknown("$((" + join(split(expression, " "), "") + "))");
  }

  // $NAME, $1, $@ and the like.
  bool add_short_parameter(std::string_view& rest, Quoting quoting) {
    std::string_view name = leading_name(rest.substr(1));
    if (name.empty() && rest.find_first_of("0123456789@*#?!$", 1) == 1) name = rest.substr(1, 1);
    if (name.empty()) return false;
    take(rest, 1 + name.size());
    add_parameter(parameter_of(std::string(name), std::nullopt), quoting);
    return true;
  }

  void add_parameter(const Parameter& parameter, Quoting quoting) {
    for (const Word& value : parameter.values) {
      if (&value != parameter.values.data()) splits_ ? end_word() : add(" ");
      add_value(context_.resolved(value), quoting);
    }
  }

  Parameter parameter_of(const std::string& name, std::optional<std::string_view> index) {
    if (is_one_of(name, {"@", "*"})) return list_of(arguments_name, name == "@");
    if (index == "@" || index == "*") return list_of(name, index == "@");
    Parameter parameter{.name = name, .written = "$" + name};
    const std::optional<std::int64_t> position = whole_number(name);
    const Variable* variable = context_.variables().use(position || name == "#" ? arguments_name : name);
    const Word key = position ? std::to_string(*position - 1) : index ? key_of(name, *index) : "0";
    if (index) parameter.written = "${" + name + "[" + key + "]}";
    // A command's output, as in HOSTS=($(scontrol show hostnames)), may be any number of elements.
    const bool is_open =
        index && variable != nullptr && variable->values.size() == 1 && is_unknown(variable->values[0]);
    if (variable == nullptr || is_open || has_unknown(key) || position == 0) {
      parameter.values = {name == "HOME" ? "~" : unknown(parameter.written)};
      parameter.is_set = is_open || !has_unknown(context_.resolved(parameter.values[0]));
      return parameter;
    }
    context_.spend(variable->keys.size());
    const Word* value = variable->find(key);
    parameter.is_set = value != nullptr;
    parameter.values = {name == "#" ? std::to_string(variable->keys.size()) : value != nullptr ? *value : ""};
    return parameter;
  }

  Parameter list_of(const std::string& name, bool is_list) {
    Parameter list{.name = name, .written = "${" + name + "[@]}", .is_list = is_list};
    if (const Variable* array = context_.variables().use(name)) {
      list.values = array->values;
      list.keys = array->keys;
      list.is_set = !array->keys.empty();
      for (const Word& value : list.values) context_.spend(sizeof(value) + value.size());
    } else if (name != arguments_name) {
      list.values = list.keys = {unknown(list.written)};
    }
    if (is_list) return list;
    const bool has_own = context_.variables().use("IFS") != nullptr;
    list.values = {join(list.values, has_own ? context_.variables().value_of("IFS").substr(0, 1) : " ")};
    return list;
  }

  Parameter take_parameter(std::string_view& rest) {
    const std::size_t digits = std::min(rest.find_first_not_of("0123456789"), rest.size());
    const std::string name(take(rest, std::max<std::size_t>({leading_name(rest).size(), digits, 1})));
    if (!skip(rest, "[")) return parameter_of(name, std::nullopt);
    std::size_t end = 0;
    while (end < rest.size() && rest[end] != ']')
      end += part_length(rest.substr(end), false, context_.place());
    const std::string_view index = take(rest, end);
    take(rest, 1);
    return parameter_of(name, index);
  }

  void add_braces(std::string_view rest, Quoting quoting) {
    const std::string written = "${" + std::string(rest) + "}";
    const bool counts = rest.size() > 1 && skip(rest, "#");
    const bool is_indirect = rest.size() > 1 && skip(rest, "!");
    Parameter parameter = take_parameter(rest);
    // ${NAME[*]@Q} quotes each element.
    if (rest == "@Q" && parameter.written.ends_with("[@]}")) parameter = list_of(parameter.name, true);
    if (is_indirect && parameter.is_list) parameter.values = parameter.keys;
    if (is_indirect && !parameter.is_list) parameter = parameter_of(parameter.values[0], std::nullopt);
    if (counts) {
      if (parameter.values.size() == 1 && has_unknown(parameter.values[0])) return add(unknown(written));
      return add(std::to_string(parameter.written.ends_with("[@]}") ? parameter.keys.size()
                                                                    : parameter.values[0].size()));
    }
    if (rest.empty()) return add_parameter(parameter, quoting);
    if (rest.find_first_of("-=+?") == (rest.starts_with(':') ? 1U : 0U))
      return add_default(parameter, rest, quoting);
    if (skip(rest, ":")) return add_slice(parameter, rest, quoting);
    const Word operation =
        inner(rest.starts_with('/') && rest.find("\\/") != rest.npos ? escaped_slashes(rest) : rest);
    for (Word& value : parameter.values) {
      value = context_.resolved(value);
      const std::optional<Word> changed = apply_text_operator(value, operation, context_);
      value = changed.value_or(unknown("${" + parameter.name + operation + "}"));
    }
    add_parameter(parameter, quoting);
  }

  // In ${NAME/OLD/NEW}, the backslash before a slash must outlive the expansion of OLD.
  static std::string escaped_slashes(std::string_view written) {
    std::string text;
    while (!written.empty()) text += skip(written, "\\/") ? "\\\\/" : take(written, 1);
    return text;
  }

  // ${NAME:-text}, ${NAME:=text}, ${NAME:+text} and ${NAME:?text}, with or without the colon.
  void add_default(const Parameter& parameter, std::string_view rest, Quoting quoting) {
    const bool needs_text = skip(rest, ":");
    const char sign = take(rest, 1).front();
    const Word value = join(parameter.values);
    // A key, a role or an argument that the script does not set came from outside. Treating it as empty would
    // drop the API key of a server that had one.
    const bool is_input = is_input_name(parameter.name);
    const Word text = join(split(rest, "'\""), "");
    const bool is_from_outside = has_unknown(value) && is_input &&
                                 (sign == '+' || text.empty() || is_placeholder(parameter.name, text));
    const bool is_given = has_unknown(value) && context_.inputs() == Inputs::given;
    const bool has_value =
        is_from_outside || is_given || (parameter.is_set && !(needs_text && value.empty()));
    if (sign == '+') return add_all(has_value ? rest : "", quoting);
    if (has_value || sign == '?') return add_parameter(parameter, quoting);
    const bool is_role = is_one_of(text, {"prefill", "decode"});
    if (is_role && is_unknown(value)) context_.offer_roles(value);
    if (sign == '-') return add_all(rest, quoting);
    const Word fallback = inner(rest, quoting);
    context_.variables().set(parameter.name, fallback);
    add_value(fallback, quoting);
  }

  // ${NAME:START:LENGTH}, of a text or of a list.
  void add_slice(Parameter parameter, std::string_view rest, Quoting quoting) {
    const Word written = unknown("${" + parameter.name + ":" + inner(rest) + "}");
    const Word whole = join(parameter.values);
    const std::int64_t size = parameter.is_list ? std::ssize(parameter.values) : std::ssize(whole);
    const auto start = whole_number(calculated(take(rest, rest.find(':'))));
    const auto length = skip(rest, ":") ? whole_number(calculated(rest)) : size;
    const auto is_wide = [](unsigned char letter) { return letter >= 0x80; };
    if (!start || !length || (parameter.is_list ? is_unknown(whole) : std::ranges::any_of(whole, is_wide))) {
      return add(written);
    }
    const int skipped = parameter.name == arguments_name ? 1 : 0;  // ${@:1} is all the arguments.
    const std::int64_t first =
        std::clamp<std::int64_t>(*start < 0 ? size + *start : *start - skipped, 0, size);
    const std::int64_t count =
        std::clamp<std::int64_t>(*length < 0 ? size - first + *length : *length, 0, size - first);
    const auto values = parameter.values.begin();
    parameter.values =
        parameter.is_list ? Words(values + first, values + first + count) : Words{whole.substr(first, count)};
    add_parameter(parameter, quoting);
  }

  ExpansionContext& context_;
  bool splits_;
  int depth_;
  Words words_;
  std::optional<Word> word_;  // The word that is being built.
};

// gpu{1..3} is three words, whose other expansions come after.
Words with_braces_expanded(std::string_view rest, ExpansionContext& context) {
  if (rest.find('{') == rest.npos) return {Word(rest)};
  Words words = {""};
  while (!rest.empty()) {
    const std::size_t end = rest.starts_with('{') ? rest.find_first_of("{}'\"", 1) : rest.npos;
    const auto items =
        end != rest.npos && rest[end] == '}' ? alternatives_in(rest.substr(1, end - 1)) : std::nullopt;
    const std::string_view part = take(rest, items ? end + 1 : part_length(rest, false, context.place()));
    if (!items) {
      context.spend(words.size() * part.size());
      for (Word& word : words) word += part;
      continue;
    }
    for (const Word& start : std::exchange(words, {})) {
      for (const Word& item : *items)
        context.spend(sizeof(Word) * 8 + words.emplace_back(start + item).size());
    }
  }
  return words;
}

void assign_elements(const std::string& name, std::string_view elements, bool appends,
                     ExpansionContext& context) {
  const Variable* old = context.variables().use(name);
  Variable array =
      appends && old != nullptr ? *old : Variable{.has_text_keys = old != nullptr && old->has_text_keys};
  array.is_array = true;
  context.spend(array.keys.size() * 2 * sizeof(Word));
  for (const std::string& element : split(elements, {&element_mark, 1})) {
    const std::size_t end = element.starts_with('[') ? element.find("]=") : element.npos;
    if (end == element.npos) {
      for (const Word& value : expand_words(element, context)) array.append(value);
    } else {
      context.spend(array.keys.size());
      array.at(expand_word(element.substr(1, end - 1), context)) =
          expand_word(element.substr(end + 2), context);
    }
  }
  context.variables().at(name) = std::move(array);
}

}  // namespace

Words expand_words(std::string_view written, ExpansionContext& context) {
  Words words;
  for (const std::string& each : with_braces_expanded(written, context)) {
    for (Word& word : Expander(context, /*splits=*/true).expand(each, Quoting::none))
      words.push_back(std::move(word));
  }
  return words;
}

Word expand_word(std::string_view written, ExpansionContext& context) {
  return join(Expander(context, /*splits=*/false).expand(written, Quoting::none));
}

Word expand_document(std::string_view written, ExpansionContext& context) {
  return join(Expander(context, /*splits=*/false).expand(written, Quoting::document));
}

bool is_input_name(const std::string& name) {
  return is_secret_name(name) || matches(lower_case(name), "[1-9] *role mode *_mode server_type");
}

bool is_shell_assignment(std::string_view written) {
  const std::size_t name = leading_name(written).size();
  return is_assignment(written) ||
         (name > 0 && written.substr(name).starts_with('[') && written.find("]=") != written.npos);
}

std::string expand_assignment(std::string_view written, ExpansionContext& context) {
  std::string name(take(written, leading_name(written).size()));
  Word key = "0";
  const bool has_key = skip(written, "[");
  if (has_key) {
    key = Expander(context, /*splits=*/false).key_of(name, take(written, written.find("]=")));
    take(written, 1);
  }
  const bool appends = skip(written, "+");
  skip(written, "=");
  if (written.starts_with(element_mark)) {
    assign_elements(name, written, appends, context);
    return name;
  }
  const Word value = expand_word(written, context);
  Variable& variable = context.variables().at(name);
  context.spend(variable.keys.size());
  variable.is_array |= has_key;
  if (!appends) variable.at(key).clear();
  variable.at(key) += value;
  return name;
}

std::optional<Words> numbers_from(std::int64_t first, std::int64_t step, std::int64_t last,
                                  std::size_t width) {
  Words numbers;
  for (std::int64_t number = first; step > 0 ? number <= last : number >= last;) {
    if (numbers.size() == most_range_items) return std::nullopt;
    const std::string digits = std::to_string(number);
    numbers.push_back(
        std::string(std::max(std::min<std::size_t>(width, 20), digits.size()) - digits.size(), '0') + digits);
    if (__builtin_add_overflow(number, step, &number)) break;
  }
  return numbers;
}

}  // namespace baton::sglang
