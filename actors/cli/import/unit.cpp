#include "actors/cli/import/unit.hpp"

#include <algorithm>

namespace baton::sglang {
namespace {

struct Line {
  std::string key;  // Or a section's name, in its brackets.
  std::string value;
  Place place;
};

std::string_view take_line(std::string_view& rest) {
  const std::string_view line = rest.substr(0, rest.find('\n'));
  rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  return line;
}

// A shell variable's name is all in one case, while a unit's keys are in mixed case.
bool is_unit_line(std::string_view line) {
  if (is_one_of(line, {"[Unit]", "[Service]", "[Install]"})) return true;
  const std::string key(trim(line.substr(0, line.find('='))));
  return key.size() < line.size() && is_assignment(key + "=") && matches(key, "[[:upper:]]*[[:lower:]]*");
}

// Comments may come between the lines of one value.
std::string join_continued(std::string_view first, std::string_view& rest) {
  std::string joined(first);
  while (joined.ends_with('\\') && !rest.empty()) {
    const std::string_view next = trim(take_line(rest));
    if (next.starts_with('#') || next.starts_with(';')) continue;
    joined.back() = ' ';
    joined += next;
  }
  if (joined.ends_with('\\')) joined.pop_back();
  return joined;
}

// The word that ends the here-document which a shell's line opens, or nothing.
std::string document_end(std::string_view line) {
  take(line, line.find("<<"));
  if (!skip(line, "<<")) return {};
  take(line, line.find_first_not_of("- '\"\\"));
  return std::string(leading_name(line));
}

// A unit in a here-document is left to the shell, which may expand variables in it.
std::vector<Line> unit_lines(std::string_view text, const Place& start, std::string& other_lines) {
  std::vector<Line> lines;
  std::string open_document;
  for (int number = start.line; !text.empty();) {
    const std::string_view before = text;
    const std::string_view line = take_line(text);
    if (!open_document.empty()) {
      other_lines += line;
      if (trim(line) == open_document) open_document.clear();
    } else if (is_unit_line(trim(line))) {
      const std::string joined = join_continued(trim(line), text);
      const std::size_t equals = joined.find('=');
      const std::string value = equals == joined.npos ? "" : joined.substr(equals + 1);
      lines.push_back(
          {std::string(trim(joined.substr(0, equals))), std::string(trim(value)), {start.source, number}});
    } else if (!trim(line).starts_with(';') || trim(line).starts_with(";;")) {
      other_lines += line;
      if (!trim(line).starts_with('#')) open_document = document_end(line);
    }
    const auto ends = std::count(before.begin(), before.end() - text.size(), '\n');
    other_lines.append(ends, '\n');
    number += static_cast<int>(ends);
  }
  return lines;
}

std::vector<std::string> unquote(std::string_view text, const Place& place) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const char letter = text[index];
    const bool is_gap = quote == 0 && (letter == ' ' || letter == '\t');
    if (!is_gap && !in_word) words.emplace_back();
    in_word = !is_gap;
    if (letter == '\\' && index + 1 < text.size()) {
      words.back() += text[++index];
    } else if (letter == quote) {
      quote = 0;
    } else if (quote == 0 && (letter == '"' || letter == '\'')) {
      quote = letter;
    } else if (!is_gap) {
      words.back() += letter;
    }
  }
  if (quote != 0) place.fail(std::string("a ") + quote + " is never closed");
  return words;
}

// %h is the user's home. What the others, such as %i, stand for is not in the text.
Word with_specifiers(std::string_view text) {
  Word word;
  while (!text.empty()) {
    const std::string pair(text.substr(0, 2));
    const bool is_specifier = pair.starts_with('%') && matches(pair, "%[%[:alpha:]]");
    text.remove_prefix(is_specifier ? 2 : 1);
    if (!is_specifier || pair == "%%") {
      word += pair.front();
    } else {
      word += pair == "%h" ? "~" : unknown(pair);
    }
  }
  return word;
}

Word variable_of(Service& service, std::string_view name) {
  Word value = service.environment.value_of(std::string(name));
  service.expanded_bytes += value.size();
  if (service.expanded_bytes > 1 << 20) service.place.fail("the variables expand to more than 1 MiB");
  return value;
}

// ${NAME} is replaced anywhere, whatever the quotes. $NAME is replaced only as a whole word, and is then
// split.
void add_expanded(Service& service, std::string_view rest) {
  if (rest.size() > 1 && rest.starts_with('$') && leading_name(rest.substr(1)) == rest.substr(1)) {
    for (const Word& piece : unquote(variable_of(service, rest.substr(1)), service.place)) {
      service.words.push_back(piece);
    }
    return;
  }
  Word expanded;
  while (!rest.empty()) {
    const std::string_view name = rest.starts_with("${") ? leading_name(rest.substr(2)) : "";
    if (!name.empty() && rest.substr(2 + name.size()).starts_with('}')) {
      expanded += variable_of(service, name);
      take(rest, name.size() + 3);
    } else {
      expanded += take(rest, rest.starts_with("$$") ? 2 : 1).front();
    }
  }
  service.words.push_back(expanded);
}

Service service_of(const Line& line, const Variables& environment, const Word& folder) {
  Service service{.place = line.place, .environment = environment, .folder = folder};
  const std::string prefixes = line.value.substr(0, line.value.find_first_not_of("@-:+!|"));
  std::vector<std::string> words = unquote(line.value.substr(prefixes.size()), line.place);
  if (prefixes.find('@') != prefixes.npos && words.size() > 1) words.erase(words.begin() + 1);  // Its name.
  for (const std::string& word : words) {
    if (prefixes.find(':') == prefixes.npos) {
      add_expanded(service, with_specifiers(word));
    } else {
      service.words.push_back(with_specifiers(word));
    }
  }
  return service;
}

class UnitReader {
 public:
  UnitReader(const Variables& given, Units& units) : given_(given), units_(units) {}

  void read(const std::vector<Line>& lines) {
    for (auto line = lines.begin(); line != lines.end(); ++line) {
      const auto ends_search = [](const Line& each) { return each.key == "ExecStart" || each.key[0] == '['; };
      if (line->key == "[Service]") {
        // A drop-in has no command, or first clears the one that it replaces.
        const auto next = std::find_if(line + 1, lines.end(), ends_search);
        if (start_ && next != lines.end() && !next->value.empty()) end_unit();
      }
      if (line->key == "[Unit]") end_unit();
      if (line->key == "Environment") read_environment(*line);
      if (line->key == "EnvironmentFile") units_.variable_files.emplace_back(line->place, line->value);
      if (line->key == "WorkingDirectory")
        folder_ = with_specifiers(line->value.substr(line->value.starts_with('-') ? 1 : 0));
      if (line->key == "ExecStart") read_start(*line);
    }
    if (!start_ && units_.services.empty()) units_.environment = environment_;
    end_unit();
  }

 private:
  void read_environment(const Line& line) {
    if (line.value.empty()) environment_ = given_;
    for (const std::string& word : unquote(line.value, line.place))
      environment_.assign(with_specifiers(word));
  }

  // Where commands follow each other with no section between, each has the environment above it.
  void read_start(const Line& line) {
    if (start_ && !line.value.empty())
      units_.services.push_back(service_of(*start_, environment_at_start_, folder_at_start_));
    start_ = line.value.empty() ? nullptr : &line;
    environment_at_start_ = environment_;
    folder_at_start_ = folder_;
  }

  void end_unit() {
    if (start_) units_.services.push_back(service_of(*start_, environment_, folder_));
    folder_.clear();
    start_ = nullptr;
    environment_ = given_;
  }

  const Variables& given_;
  Units& units_;
  Variables environment_ = given_;
  Variables environment_at_start_;
  Word folder_;
  Word folder_at_start_;
  const Line* start_ = nullptr;
};

}  // namespace

Units read_units(std::string_view text, const Place& start, const Variables& given) {
  Units units{.environment = given};
  const std::vector<Line> lines = unit_lines(text, start, units.other_lines);
  const auto marks_unit = [](const Line& line) { return is_one_of(line.key, {"ExecStart", "[Service]"}); };
  if (std::ranges::none_of(lines, marks_unit))
    return {.environment = given, .other_lines = std::string(text)};
  UnitReader(given, units).read(lines);
  return units;
}

}  // namespace baton::sglang
