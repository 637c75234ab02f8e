// One value of a config file, read as the type that its key wants.
#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace baton::config {

// `text` in double quotes, fit for one line of a message: shortened, and without control characters.
std::string quote(std::string_view text);

// NAME, if `text` is "${NAME}" and nothing else.
std::optional<std::string> variable_named_by(std::string_view text);

// Each reader throws ConfigError if the value is of another type or out of range.
class Value {
 public:
  // A kind of TOML value that no key takes, such as "a table".
  struct Other {
    std::string_view kind;
  };
  using Integers = std::vector<std::int64_t>;
  using Texts = std::vector<std::string>;
  using Content = std::variant<Other, bool, std::int64_t, double, std::string, Integers, Texts>;
  using Words = std::initializer_list<std::string_view>;

  // `subject` opens each message, as in "local.toml:7: server.port".
  Value(std::string subject, Content content) : subject_(std::move(subject)), content_(std::move(content)) {}

  bool boolean() const;
  int integer(int least, int most) const { return static_cast<int>(long_integer(least, most)); }
  std::int64_t long_integer(std::int64_t least, std::int64_t most) const;
  std::vector<int> integers(int least, int most) const;  // At least one.
  int one_of(std::initializer_list<int> choices) const;
  double fraction() const;
  double share() const;  // As fraction(), or 0.
  double number(double least, double most) const;
  std::string text() const;
  Texts texts(std::string_view example) const;  // At least one.
  bool is_empty_list() const;
  bool has_text(std::string_view part) const;
  // Text that holds a JSON object. It may have line breaks.
  std::string json_object() const;
  // Text that is valid both as a folder's name and as a host's name in a certificate.
  std::string label() const;
  // Text that an HTTP header can carry. No error message shows it.
  std::string secret() const;
  // A secret(), or "${NAME}". Refuses text that only looks like a variable, since anyone could guess that
  // key.
  std::string secret_or_variable() const;
  // The choice that the value spells, ignoring case.
  std::string word(Words choices) const;
  std::chrono::milliseconds duration(std::chrono::milliseconds least = std::chrono::milliseconds(1)) const;
  std::int64_t size(std::int64_t least = 1) const;  // In bytes.
  // Throws for a rule that is particular to one key. In the message, `problem` follows the key's name.
  [[noreturn]] void fail(std::string_view problem) const;

 private:
  struct Quantity {
    double count = 0;
    std::string_view unit;  // Empty if there is none.
  };

  // Text such as "10s" or "1.5 GB".
  std::optional<Quantity> quantity() const;
  std::string written() const;
  [[noreturn]] void refuse(std::string_view wanted, std::string_view advice = {}) const;
  [[noreturn]] void refuse_size(const std::optional<Quantity>& given) const;
  [[noreturn]] void refuse_unquoted(std::string_view wanted) const;

  std::string subject_;
  Content content_;
};

}  // namespace baton::config
