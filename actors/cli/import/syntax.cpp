#include "actors/cli/import/syntax.hpp"

#include <algorithm>
#include <utility>

namespace baton::sglang {
namespace {

using Closers = std::initializer_list<std::string_view>;

constexpr std::string_view word_ends = "\n;&|() \t<>";
constexpr std::string_view no_break_space = "\xC2\xA0";  // Web pages indent with it.

// The length of a guide's <MODEL> at the start of `text`, or 0.
std::size_t placeholder_length(std::string_view text) {
  if (!text.starts_with('<')) return 0;
  const std::size_t end = text.find_first_of("<>( \t\n", 1);
  return end != text.npos && end > 1 && text[end] == '>' ? end + 1 : 0;
}

// The length of ((...)) at the start of `text`, or 0.
std::size_t arithmetic_length(std::string_view text) {
  if (!text.starts_with("((")) return 0;
  int depth = 1;
  for (std::size_t index = 2; index < std::min<std::size_t>(text.size(), 1024); ++index) {
    if (text[index] == '(') ++depth;
    if (text[index] == ')' && --depth == 0) return text.substr(index).starts_with("))") ? index + 2 : 0;
  }
  return 0;
}

class ShellParser {
 public:
  using Kind = Command::Kind;

  ShellParser(std::string_view text, Place start) : rest_(text), counted_(text), place_(std::move(start)) {}

  // Stops before one of `closers`, or at the end.
  Command read_list(Closers closers) {
    const Nested nested(*this);
    Command list{.place = here()};
    for (Command::Joint joint{}; find_command(list);) {
      if (std::ranges::any_of(closers, [&](std::string_view closer) { return is_next(closer); })) break;
      if (skip(rest_, "&&")) {
        joint = Command::Joint::if_true;
      } else if (skip(rest_, "||")) {
        joint = Command::Joint::if_false;
      } else if (std::string_view(";&|)").find(rest_.front()) != rest_.npos && !rest_.starts_with("&>")) {
        take(rest_, 1);
      } else {
        list.parts.push_back(read_pipeline());
        list.parts.back().joint = std::exchange(joint, {});
      }
    }
    return list;
  }

  // Adds the next part of a word to `word`, as it is written.
  void read_part(std::string& word, bool is_in_quotes) {
    if (!is_in_quotes && rest_.starts_with('"')) return read_double_quotes(word);
    const std::string_view start = rest_;
    if (rest_.starts_with('`')) {
      skip_quoted('`', /*has_escapes=*/true);
    } else if (!is_in_quotes && (rest_.starts_with('\'') || rest_.starts_with("$'"))) {
      skip_quoted('\'', /*has_escapes=*/skip(rest_, "$"));
    } else if (rest_.starts_with("$(")) {
      take(rest_, 1);
      skip_parentheses();
    } else if (rest_.starts_with("${")) {
      skip_braces(is_in_quotes);
    } else {
      take(rest_, rest_.starts_with('\\') ? 2 : 1);
    }
    word += start.substr(0, start.size() - rest_.size());
  }

  std::size_t left() const { return rest_.size(); }

 private:
  class Nested {
   public:
    explicit Nested(ShellParser& parser) : depth_(parser.depth_) {
      if (++depth_ > most_nesting) parser.here().fail("the commands nest too deeply");
    }
    ~Nested() { --depth_; }

   private:
    int& depth_;
  };

  struct Document {
    std::string end;
    std::shared_ptr<Input> input;
  };

  const Place& here() {
    place_.line += static_cast<int>(std::count(counted_.begin(), counted_.end() - rest_.size(), '\n'));
    counted_ = rest_;
    return place_;
  }

  // ---- What lies between words

  std::string_view take_line() { return take(rest_, rest_.find('\n')); }

  // Unlike a shell, it allows blanks and a comment after the backslash.
  bool skip_continuation() {
    if (!rest_.starts_with('\\')) return false;
    const std::size_t end = std::min(rest_.find_first_not_of(" \t", 1), rest_.size());
    const std::string_view after = rest_.substr(end);
    if (!after.empty() && !after.starts_with('\n') && !(end > 1 && after.starts_with("# "))) return false;
    take_line();
    skip(rest_, "\n");
    if (prompt_host_) skip(rest_, "> ");
    return true;
  }

  // A backslash between words is a continuation whose line break was lost.
  void skip_blanks() {
    while (skip(rest_, " ") || skip(rest_, "\t") || skip(rest_, no_break_space) || skip_continuation() ||
           skip(rest_, "\\ ")) {
    }
    if (rest_.starts_with('#')) take_line();
  }

  bool skip_line_end() {
    if (!skip(rest_, "\n")) return false;
    for (const Document& document : std::exchange(documents_, {})) read_document(document);
    if (prompt_host_ && !skip(rest_, "> ")) prompt_host_.reset();
    return true;
  }

  void skip_line_ends() {
    for (skip_blanks(); skip_line_end();) skip_blanks();
  }

  // Such as "$ ", "me@host:~$ ", "root@host:/srv# ", "[me@host srv]$ " or "(venv) me@host:~$ ".
  bool skip_prompt() {
    std::string_view line = rest_.substr(0, 256);
    line = line.substr(0, line.find('\n'));
    const std::size_t length = line.size();
    if (line.starts_with('(') && line.find(") ") + 1 == line.find(' ')) take(line, line.find(' ') + 1);
    const std::string prompt(take(line, line.find(' ', line.starts_with('[') ? line.find(']') : 0)));
    if (line.empty() || is_assignment(prompt) || !matches(prompt, "[$%] *@*[$#] *sh-*[$#]")) return false;
    take(rest_, length - line.size());
    const std::size_t at = prompt.find('@');
    prompt_host_ = at == prompt.npos ? "" : prompt.substr(at + 1, prompt.find_first_of(": ]$#", at) - at - 1);
    return true;
  }

  // False at the end of the text.
  bool find_command(Command& list) {
    do {
      if (rest_.starts_with("#!/")) list.parts.push_back({.kind = Kind::shebang});
      skip_blanks();
      if (rest_.starts_with("```")) take_line();
    } while (skip_line_end() || skip_prompt());
    return !rest_.empty();
  }

  // ---- Words

  static bool ends_word(std::string_view text) {
    if (text.empty() || text.starts_with(no_break_space)) return true;
    return word_ends.find(text.front()) != text.npos && placeholder_length(text) == 0;
  }

  bool is_next(std::string_view word) const {
    if (!rest_.starts_with(word)) return false;
    return word_ends.find(word.front()) != word.npos || ends_word(rest_.substr(word.size()));
  }

  bool skip_keyword(std::string_view word) { return is_next(word) && skip(rest_, word); }

  void skip_quoted(char quote, bool has_escapes) {
    const Place start = here();
    for (take(rest_, 1); !rest_.starts_with(quote);
         take(rest_, has_escapes && rest_.front() == '\\' ? 2 : 1)) {
      if (rest_.empty()) start.fail(std::string("a ") + quote + " is never closed");
    }
    take(rest_, 1);
  }

  void read_double_quotes(std::string& word) {
    const Place start = here();
    word += take(rest_, 1);
    while (!rest_.starts_with('"')) {
      if (rest_.empty()) start.fail("a \" is never closed");
      if (!skip_continuation()) read_part(word, /*is_in_quotes=*/true);
    }
    word += take(rest_, 1);
  }

  void skip_parentheses() {
    if (!take(rest_, arithmetic_length(rest_)).empty()) return;
    const Place start = here();
    take(rest_, 1);
    read_list({")"});
    if (!skip(rest_, ")")) start.fail("a ( is never closed");
  }

  void skip_braces(bool is_in_quotes) {
    const Nested nested(*this);
    const Place start = here();
    std::string ignored;
    for (take(rest_, 2); !skip(rest_, "}"); read_part(ignored, is_in_quotes && !rest_.starts_with('"'))) {
      if (rest_.empty()) start.fail("a { is never closed");
    }
  }

  std::string read_word() {
    std::string word;
    while (!ends_word(rest_)) {
      if (skip_continuation()) {
        if (rest_.starts_with("--")) break;
      } else if (const std::size_t length = placeholder_length(rest_); length > 0) {
        word += unknown(take(rest_, length));
      } else {
        read_part(word, /*is_in_quotes=*/false);
      }
    }
    return word;
  }

  void read_words(std::vector<std::string>& words) {
    for (skip_blanks(); !ends_word(rest_); skip_blanks()) words.push_back(read_word());
  }

  std::string read_elements() {
    const Place start = here();
    std::string elements(1, element_mark);
    for (skip_line_ends(); !skip(rest_, ")"); skip_line_ends()) {
      if (ends_word(rest_)) start.fail("a ( is never closed");
      elements += read_word() + element_mark;
    }
    return elements;
  }

  // ---- Redirections

  // Reads <(COMMAND) as $(COMMAND).
  std::string read_substitution() {
    const std::string_view start = rest_;
    skip_parentheses();
    return "$" + std::string(start.substr(0, start.size() - rest_.size()));
  }

  bool read_redirection(Command& command) {
    const std::size_t start = rest_.starts_with('&') ? 1 : rest_.find_first_not_of("0123456789");
    if (start >= rest_.size() || (rest_[start] != '<' && rest_[start] != '>')) return false;
    if (placeholder_length(rest_.substr(start)) > 0) return false;
    const std::string_view stream = take(rest_, start);
    const std::string_view sign = take(rest_, rest_.find_first_not_of("<>&|"));
    if (sign == "<<") skip(rest_, "-");
    skip_blanks();
    if (rest_.starts_with(">(") || rest_.starts_with("<(")) take(rest_, 1);
    const bool is_command = rest_.starts_with('(');
    const std::string target = is_command ? read_substitution() : read_word();
    if (sign.starts_with('>')) {
      if (is_one_of(stream, {"", "1", "&"})) command.output_file = target;
      return true;
    }
    const bool is_word = is_command || sign == "<<<";
    command.input =
        std::make_shared<Input>(Input{is_word ? Input::Kind::word : Input::Kind::file, target, here()});
    if (sign == "<<") expect_document(target, command.input);
    return true;
  }

  void expect_document(const std::string& written, const std::shared_ptr<Input>& input) {
    const std::string end = join(split(written, "'\"\\"), "");
    *input = {end == written ? Input::Kind::document : Input::Kind::quoted_document, "", here()};
    documents_.push_back({end, input});
  }

  // Unlike in a shell, the last line may be indented with spaces.
  void read_document(const Document& document) {
    document.input->place = here();
    while (!rest_.empty()) {
      if (prompt_host_) skip(rest_, "> ");
      const std::string_view line = take_line();
      skip(rest_, "\n");
      if (trim(line) == document.end) return;
      document.input->text += std::string(line) + '\n';
    }
  }

  // ---- Commands

  Command read_pipeline() {
    Command pipeline{.kind = Kind::pipeline, .place = here()};
    const std::optional<std::string> prompt_host = prompt_host_;
    const bool is_negated = skip_keyword("!");
    for (;;) {
      pipeline.parts.push_back(read_command());
      if (rest_.starts_with("||") || !skip(rest_, "|")) break;
      skip(rest_, "&");
      skip_line_ends();
    }
    Command whole = std::move(pipeline.parts.size() == 1 ? pipeline.parts.front() : pipeline);
    whole.is_negated = is_negated;
    whole.prompt_host = prompt_host;
    return whole;
  }

  Command read_command() {
    skip_blanks();
    std::optional<Command> compound = read_compound();
    if (!compound) return read_simple();
    for (skip_blanks(); read_redirection(*compound);) skip_blanks();
    return std::move(*compound);
  }

  std::optional<Command> read_compound() {
    if (const std::size_t length = arithmetic_length(rest_); length > 0) {
      return arithmetic_of(take(rest_, length).substr(2, length - 4));
    }
    if (skip(rest_, "(")) {
      Command subshell{.kind = Kind::subshell, .place = here()};
      subshell.parts.push_back(read_until(")"));
      return subshell;
    }
    if (skip_keyword("{")) return read_until("}");
    if (skip_keyword("[[")) return read_test();
    if (skip_keyword("if")) return read_branch();
    if (skip_keyword("while")) return read_loop(/*goes_on_if=*/true);
    if (skip_keyword("until")) return read_loop(/*goes_on_if=*/false);
    if (skip_keyword("for")) return read_for();
    if (skip_keyword("case")) return read_cases();
    if (!skip_keyword("function")) return std::nullopt;
    skip_blanks();
    const std::string name = read_word();
    skip_empty_parentheses();
    return read_function(name);
  }

  Command read_until(std::string_view closer) {
    Command list = read_list({closer});
    skip(rest_, closer);
    return list;
  }

  Command arithmetic_of(std::string_view text) {
    return {.kind = Kind::arithmetic, .place = here(), .words = {std::string(text)}};
  }

  Command read_simple() {
    Command command{.kind = Kind::simple, .place = here()};
    for (;; skip_blanks()) {
      if (read_redirection(command)) continue;
      if (ends_word(rest_)) return command;
      std::string word = read_word();
      if (word.ends_with('=') && is_assignment(word) && skip(rest_, "(")) word += read_elements();
      if (command.words.empty() && skip_empty_parentheses()) return read_function(word);
      command.words.push_back(std::move(word));
    }
  }

  bool skip_empty_parentheses() {
    skip_blanks();
    return skip(rest_, "()") || skip(rest_, "( )");
  }

  Command read_function(const std::string& name) {
    const Nested nested(*this);
    Command function{.kind = Kind::function, .place = here(), .words = {name}};
    skip_line_ends();
    function.body = std::make_shared<Command>(read_command());
    return function;
  }

  // Here && || ( ) < and > are words like any other.
  Command read_test() {
    Command test{.kind = Kind::test, .place = here()};
    for (skip_line_ends(); !rest_.empty() && !skip_keyword("]]"); skip_line_ends()) {
      const std::size_t length = rest_.starts_with("&&") || rest_.starts_with("||") ? 2 : 1;
      test.words.push_back(ends_word(rest_) ? std::string(take(rest_, length)) : read_word());
    }
    return test;
  }

  // An `if` or a `while` without its later keywords is prose, and the commands after it are ordinary
  // commands.
  Command read_branch() {
    const Nested nested(*this);
    Command branch{.kind = Kind::branch, .place = here()};
    branch.parts.push_back(read_list({"then"}));
    if (!skip_keyword("then")) return std::move(branch.parts.front());
    branch.parts.push_back(read_list({"elif", "else", "fi"}));
    if (skip_keyword("elif")) {
      branch.parts.push_back(read_branch());
    } else {
      skip_keyword("else");
      branch.parts.push_back(read_until("fi"));
    }
    return branch;
  }

  Command read_loop(bool goes_on_if) {
    Command loop{.kind = Kind::loop, .place = here()};
    loop.parts.push_back(read_list({"do"}));
    if (!skip_keyword("do")) return std::move(loop.parts.front());
    loop.parts.front().is_negated = !goes_on_if;
    loop.parts.push_back(read_until("done"));
    return loop;
  }

  Command read_loop_body() {
    skip_blanks();
    skip(rest_, ";");
    skip_line_ends();
    return skip_keyword("do") ? read_until("done") : Command{};
  }

  Command read_for() {
    skip_blanks();
    if (const std::size_t length = arithmetic_length(rest_); length > 0) {
      return read_counting_loop(take(rest_, length).substr(2, length - 4));
    }
    Command loop{.kind = Kind::each, .place = here(), .words = {read_word()}};
    skip_blanks();
    skip_keyword("in") ? read_words(loop.words) : loop.words.push_back("\"$@\"");
    loop.parts.push_back(read_loop_body());
    return loop;
  }

  // for ((START; CONDITION; STEP)) becomes: ((START)); while ((CONDITION)), with ((STEP)) as a third part.
  Command read_counting_loop(std::string_view header) {
    const auto next_clause = [&] {
      const std::string_view clause = take(header, header.find(';'));
      take(header, 1);
      return arithmetic_of(clause);
    };
    Command list{.place = here(), .parts = {next_clause()}};
    Command loop{.kind = Kind::loop, .place = here(), .parts = {next_clause()}};
    Command step = next_clause();
    loop.parts.push_back(read_loop_body());
    loop.parts.push_back(std::move(step));
    list.parts.push_back(std::move(loop));
    return list;
  }

  Command read_cases() {
    skip_blanks();
    Command cases{.kind = Kind::cases, .place = here(), .words = {read_word()}};
    skip_line_ends();
    if (!skip_keyword("in")) return {};
    for (skip_line_ends(); !rest_.empty() && !skip_keyword("esac"); skip_line_ends()) {
      std::vector<std::string> patterns;
      skip(rest_, "(");
      for (read_words(patterns); skip(rest_, "|");) read_words(patterns);
      if (!skip(rest_, ")")) break;
      cases.parts.push_back(read_list({";;", ";&", "esac"}));
      cases.parts.back().words = std::move(patterns);
      take(rest_, rest_.find_first_not_of(";&"));
    }
    return cases;
  }

  std::string_view rest_;
  std::string_view counted_;  // What was left when `place_` was last brought up to date.
  Place place_;
  std::optional<std::string> prompt_host_;  // Of the line that is being read.
  std::vector<Document> documents_;         // They start on the next line.
  int depth_ = 0;
};

}  // namespace

Command parse_shell(std::string_view text, const Place& start) {
  return ShellParser(text, start).read_list({});
}

std::size_t part_length(std::string_view text, bool is_in_quotes, const Place& place) {
  ShellParser parser(text, place);
  std::string part;
  parser.read_part(part, is_in_quotes);
  return text.size() - parser.left();
}

}  // namespace baton::sglang
