#include "actors/cli/import/table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "config/schema.hpp"

namespace baton::sglang {
namespace {

std::string in_quotes(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter;
  }
  return '"' + escaped + '"';
}

std::string to_toml(const Table::Content& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return fmt::to_string(*flag);
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return fmt::to_string(*whole);
  if (const auto* real = std::get_if<double>(&value)) return fmt::to_string(*real);
  if (const auto* text = std::get_if<std::string>(&value)) return in_quotes(*text);
  if (const auto* texts = std::get_if<config::Value::Texts>(&value)) {
    config::Value::Texts quoted;
    for (const std::string& each : *texts) quoted.push_back(in_quotes(each));
    return fmt::format("[{}]", fmt::join(quoted, ", "));
  }
  return fmt::format("[{}]", fmt::join(std::get<config::Value::Integers>(value), ", "));
}

// So that a mistake is reported where the user made it.
void check_value(const std::string& table, const std::string& key, const Table::Content& value,
                 const Setting& origin) {
  config::Draft scratch;
  const config::Value checked(origin.place.text() + ": " + excerpt(origin.written), value);
  const auto is_it = [&](const config::Key& each) { return each.table == table && each.name == key; };
  std::ranges::find_if(config::schema(), is_it)->read(scratch, checked);
}

}  // namespace

void Table::set(const std::string& key, const Content& value, Setting& origin, const std::string& note) {
  check_value(name_, key, value, origin);
  set_unchecked(key, value, origin, note);
}

void Table::set_unchecked(const std::string& key, const Content& value, Setting& origin,
                          const std::string& note) {
  const Entry* entry = find(key);
  if (entry != nullptr && entry->value != to_toml(value)) {
    origin.remark = fmt::format("Another setting has decided {}.{}.", name_, key);
  }
  add(key, value, note);
}

void Table::add(const std::string& key, const Content& value, const std::string& note) {
  if (find(key) == nullptr) entries_.push_back({key, to_toml(value), note});
}

std::string Table::text(std::string_view prefix) const {
  if (entries_.empty()) return {};
  std::string lines = fmt::format(
      "\n{}{}\n", prefix, is_one_of(name_, {"group", "node"}) ? "[[" + name_ + "]]" : "[" + name_ + "]");
  for (const Entry& entry : entries_) {
    const std::string_view gap = entry.note.empty() ? "" : "  # ";
    lines += fmt::format("{}{} = {}{}{}\n", prefix, entry.key, entry.value, gap, entry.note);
  }
  return lines;
}

const Table::Entry* Table::find(const std::string& key) const {
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  return entry == entries_.end() ? nullptr : &*entry;
}

}  // namespace baton::sglang
