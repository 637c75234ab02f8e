#include "actors/cli/import/text_operators.hpp"

#include <algorithm>
#include <cctype>

#include "actors/cli/import/arithmetic.hpp"

namespace baton::sglang {
namespace {

bool fits(std::string_view text, const Word& pattern, ExpansionContext& context) {
  context.spend((text.size() + 1) * (pattern.size() + 1));
  return matches_pattern(Word(text), pattern);
}

Word without_affix(const Word& value, const Word& pattern, bool is_prefix, bool is_longest,
                   ExpansionContext& context) {
  for (std::size_t step = 0; step <= value.size(); ++step) {
    const std::size_t length = is_longest ? value.size() - step : step;
    const std::size_t cut = is_prefix ? length : value.size() - length;
    const Word before = value.substr(0, cut);
    const Word after = value.substr(cut);
    context.spend(value.size());
    if (fits(is_prefix ? before : after, pattern, context)) return is_prefix ? after : before;
  }
  return value;
}

// `operation` is "OLD/NEW", or "/OLD/NEW" to replace every match.
Word with_replacements(std::string_view value, std::string_view operation, ExpansionContext& context) {
  const bool replaces_all = skip(operation, "/");
  Word pattern;
  while (!operation.empty() && !skip(operation, "/"))
    pattern += take(operation, operation.starts_with('\\') ? 2 : 1);
  Word changed;
  while (!value.empty()) {
    std::size_t length =
        pattern.find('*') != pattern.npos ? value.size() : std::min(pattern.size(), value.size());
    while (length > 0 && !fits(value.substr(0, length), pattern, context)) --length;
    const std::string_view taken = take(value, std::max<std::size_t>(length, 1));
    changed += length > 0 ? operation : taken;
    context.spend(operation.size());
    if (length > 0 && !replaces_all) break;
  }
  return changed + Word(value);
}

Word echo(std::span<const Word> words) {
  const Word options = !words.empty() && matches(words[0], "-[neE] -[ne][ne]") ? words[0] : "";
  const Word line = join(words.subspan(options.empty() ? 0 : 1));
  return (matches(options, "*e*") ? with_escapes_read(line) : line) + (matches(options, "*n*") ? "" : "\n");
}

// As in `printf %q`, for an inner shell.
Word shell_quoted(const Word& word) {
  Word quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : Word(1, letter);
  return quoted + "'";
}

std::optional<Word> print_formatted(std::span<const Word> words, ExpansionContext& context) {
  if (!words.empty() && words[0] == "--") words = words.subspan(1);
  if (words.empty()) return std::nullopt;
  const Word format = with_escapes_read(words[0]);
  Word printed;
  std::size_t next = 1;
  do {
    context.spend(format.size());
    for (std::string_view rest = format; !rest.empty();) {
      const bool quotes = skip(rest, "%q");
      if (quotes || skip(rest, "%s") || skip(rest, "%d")) {
        if (next < words.size()) printed += quotes ? shell_quoted(words[next]) : words[next];
        ++next;
      } else if (skip(rest, "%") && !rest.starts_with('%')) {
        return std::nullopt;
      } else {
        printed += take(rest, 1);
      }
    }
  } while (next > 1 && next < words.size());
  return printed;
}

// Takes "-s ," or "-s," out of `words`, and gives the comma.
std::optional<Word> take_option(Words& words, std::string_view name) {
  const auto found = std::ranges::find_if(words, [&](const Word& word) { return word.starts_with(name); });
  if (found == words.end()) return std::nullopt;
  const bool is_apart = *found == name && found + 1 != words.end();
  Word value = is_apart ? found[1] : found->substr(name.size());
  words.erase(found, found + (is_apart ? 2 : 1));
  return value;
}

std::optional<Word> sequence(Words words) {
  const Word separator = take_option(words, "-s").value_or("\n");
  std::vector<std::int64_t> numbers;
  for (const Word& word : words) {
    if (!whole_number(word)) return std::nullopt;
    numbers.push_back(*whole_number(word));
  }
  if (numbers.empty() || numbers.size() > 3 || separator.size() > 16) return std::nullopt;
  const auto all = numbers_from(numbers.size() > 1 ? numbers[0] : 1, numbers.size() > 2 ? numbers[1] : 1,
                                numbers.back(), 0);
  return all ? std::optional(join(*all, separator) + "\n") : std::nullopt;
}

std::optional<Word> cut_field(Words words, const Word& input) {
  const Word separator = take_option(words, "-d").value_or("\t");
  const std::int64_t field = whole_number(take_option(words, "-f").value_or("")).value_or(0);
  if (!words.empty() || field < 1 || separator.size() != 1) return std::nullopt;
  Word fields;
  for (const Word& line : split(input, "\n")) {
    std::string_view rest = line;
    const bool has_fields = line.find(separator) != line.npos;
    for (std::int64_t index = 1; has_fields && index < field && !rest.empty(); ++index) {
      take(rest, rest.find(separator));
      take(rest, 1);
    }
    fields += Word(take(rest, rest.find(separator))) + "\n";
  }
  return fields;
}

// `wc -l`, `wc -w`, and `awk -F, '{print NF}'` of one line.
std::optional<Word> count_fields(const std::string& tool, Words words, const Word& input) {
  const Word separators = take_option(words, "-F").value_or(" \t");
  const Word job = tool + join(split(join(words), " "), "");
  const auto lines = std::ranges::count(input, '\n');
  if (job == "wc-l") return std::to_string(lines) + "\n";
  const bool counts = job == "wc-w" || (job == "awk{printNF}" && lines == 1);
  return counts ? std::optional(std::to_string(split(input, separators + "\n").size()) + "\n") : std::nullopt;
}

std::optional<Word> translate(const Words& words, Word input) {
  if (words.size() != 2) return std::nullopt;
  const Word from = with_escapes_read(words[0]);
  const Word to = with_escapes_read(words[1]);
  if (from.size() != 1 || to.size() != 1) return std::nullopt;
  std::ranges::replace(input, from[0], to[0]);
  return input;
}

}  // namespace

std::optional<Word> apply_text_operator(const Word& value, std::string_view operation,
                                        ExpansionContext& context) {
  if (operation == "@Q") return shell_quoted(value);
  if (has_unknown(value)) return std::nullopt;
  if (operation == ",,") return lower_case(value);
  if (operation == "^^") {
    Word upper;
    for (const unsigned char letter : value) upper += static_cast<char>(std::toupper(letter));
    return upper;
  }
  if (skip(operation, "/")) return with_replacements(value, operation, context);
  const std::string_view sign = take(operation, 1);
  if (!is_one_of(sign, {"#", "%"}) || has_unknown(operation)) return std::nullopt;
  const bool is_longest = skip(operation, sign);
  return without_affix(value, Word(operation), sign == "#", is_longest, context);
}

std::optional<Word> output_of_tool(const Words& command, const std::optional<Word>& input,
                                   ExpansionContext& context) {
  const std::string& tool = command.front();
  const Words words(command.begin() + 1, command.end());
  if (tool == "echo") return echo(words);
  if (tool == "printf") return print_formatted(words, context);
  if (tool == "expr") {
    const std::optional<std::int64_t> number = calculate(join(words), context.variables());
    return number ? std::optional(std::to_string(*number) + "\n") : std::nullopt;
  }
  if (tool == "seq") return sequence(words);
  if (tool == "basename" && words.size() == 1 && !words[0].ends_with('/') &&
      !has_unknown(file_name(words[0]))) {
    return file_name(words[0]) + "\n";
  }
  if (tool == "cat" && words.empty()) return input;
  if (!input || has_unknown(*input)) return std::nullopt;
  if (tool == "wc" || tool == "awk") return count_fields(tool, words, *input);
  if (tool == "cut") return cut_field(words, *input);
  return tool == "tr" ? translate(words, *input) : std::nullopt;
}

Word with_escapes_read(std::string_view text) {
  Word read;
  while (!text.empty()) {
    if (skip(text, "\\n")) {
      read += '\n';
    } else if (skip(text, "\\t")) {
      read += '\t';
    } else {
      if (text.size() > 1 && text.find_first_of("\\'\"", 1) == 1) skip(text, "\\");
      read += take(text, 1);
    }
  }
  return read;
}

}  // namespace baton::sglang
