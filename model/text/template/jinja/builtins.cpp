#include "model/text/template/jinja/builtins.hpp"

#include <algorithm>
#include <array>
#include <ctime>

#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/printing.hpp"
#include "model/text/template/jinja/template_time.hpp"
#include "model/text/utf8.hpp"

namespace baton::model::jinja {
namespace {

// As in the sandbox that transformers renders in.
constexpr std::size_t max_range = 100'000;

Value range(const Value& /*subject*/, const Arguments& arguments) {
  const Value* second = arguments.find("stop");
  const std::int64_t first = arguments.required("start").integer();
  const std::int64_t stop = second != nullptr ? second->integer() : first;
  const std::int64_t step = arguments.get("step", Value::count(1)).integer();
  if (step == 0) fail("a range's step cannot be zero");
  List numbers;
  std::int64_t number = second != nullptr ? first : 0;
  while (step > 0 ? number < stop : number > stop) {
    if (numbers.size() == max_range) fail("a range has more than {} items", max_range);
    numbers.emplace_back(number);
    if (__builtin_add_overflow(number, step, &number)) break;
  }
  return Value(std::move(numbers));
}

Value dict(const Value& /*subject*/, const Arguments& arguments) {
  return Value(collect_entries(arguments));
}

Value raise_exception(const Value& /*subject*/, const Arguments& arguments) {
  throw RaisedByTemplate(to_text(arguments.required("message")));
}

Value strftime_now(const Value& /*subject*/, const Arguments& arguments) {
  const std::string& format = arguments.required("format").string();
  const std::tm local = TemplateTime::Scope::current().on_the_wall();
  std::array<char, 1024> text{};
  const std::size_t length = std::strftime(text.data(), text.size(), format.c_str(), &local);
  if (length == 0 && !format.empty()) fail("strftime_now's text is longer than {} bytes", text.size());
  return Value(valid_utf8({text.data(), length}));
}

}  // namespace

void Builtin::check_keyword(std::string_view keyword) const {
  if (is_variadic || std::find(parameters.begin(), parameters.end(), keyword) != parameters.end()) return;
  fail("the argument '{}' of '{}' is not supported", keyword, name);
}

Value Builtin::call(const Value& subject, Arguments arguments) const {
  for (const auto& entry : arguments.named) check_keyword(entry.first.string());
  List& positional = arguments.positional;
  if (positional.size() > parameters.size() && !is_variadic) fail("too many arguments for '{}'", name);
  const std::size_t count = std::min(positional.size(), parameters.size());
  for (std::size_t index = 0; index < count; ++index) {
    if (arguments.find(parameters[index]) != nullptr) fail("'{}' got '{}' twice", name, parameters[index]);
    arguments.named.emplace_back(Value(parameters[index]), std::move(positional[index]));
  }
  positional.erase(positional.begin(), positional.begin() + static_cast<std::ptrdiff_t>(count));
  return function(subject, arguments);
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

std::span<const Builtin> global_functions() {
  static const std::vector<Builtin> functions{
      {"dict", dict, {}, true},
      {"raise_exception", raise_exception, {"message"}},
      {"range", range, {"start", "stop", "step"}},
      {"strftime_now", strftime_now, {"format"}},
  };
  return functions;
}

Dict collect_entries(const Arguments& arguments) {
  if (arguments.positional.size() > 1) fail("expected at most one dict, and keyword arguments");
  Dict entries = arguments.positional.empty() ? Dict() : arguments.positional.front().entries();
  for (const auto& [key, value] : arguments.named) set_entry(entries, key, value);
  return entries;
}

}  // namespace baton::model::jinja
