#include "actors/cli/import/pasted.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>
#include <stdexcept>

#include "actors/cli/import/script.hpp"
#include "model/text/utf8.hpp"

namespace baton::sglang {
namespace {

constexpr std::size_t largest_file = 256 * 1024;

std::string read_bytes(std::istream& stream, const std::string& source) {
  std::string bytes(largest_file + 1, '\0');
  stream.read(bytes.data(), std::ssize(bytes));
  if (stream.good()) throw std::runtime_error(source + ": a file of commands is at most 256 KiB");
  if (!stream.eof()) throw std::runtime_error("cannot read " + source + ": " + std::strerror(errno));
  bytes.resize(stream.gcount());
  return bytes;
}

bool is_text(std::string_view bytes) {
  return bytes.find('\0') == bytes.npos && model::is_valid_utf8(bytes);
}

// Files that `cat` has joined have a byte-order mark each.
std::string with_plain_lines(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    if (const std::string_view rest = model::without_byte_order_mark(bytes); rest.size() < bytes.size()) {
      bytes = rest;
      continue;
    }
    text += bytes.front() == '\r' ? '\n' : bytes.front();
    bytes.remove_prefix(bytes.starts_with("\r\n") ? 2 : 1);
  }
  return text;
}

Text read_file(const std::string& file) {
  const std::string source = file == "-" ? "stdin" : file;
  std::ifstream stream;
  if (file != "-") stream.open(file, std::ios::binary);
  const std::string bytes = read_bytes(file == "-" ? std::cin : stream, source);
  if (!is_text(bytes)) throw std::runtime_error(source + ": this is not UTF-8 text; save the file as UTF-8");
  return {with_plain_lines(bytes), {source}};
}

// A file that another runs or sources is read only there, with the arguments and variables that it gets.
// Files of variables that come after the last command hold for every command, so they move to the front.
std::vector<const Text*> reading_order(const std::vector<Text>& texts) {
  std::set<std::string> run_by_others;
  std::set<std::string> named_by_others;
  std::vector<const Text*> order;
  std::ptrdiff_t commands_end = 0;
  for (const Text& text : texts) {
    order.push_back(&text);
    if (texts.size() == 1) break;
    Shell shell;
    const Findings alone = read_script(text, texts, shell);
    run_by_others.insert(alone.files_run.begin(), alone.files_run.end());
    named_by_others.insert(alone.files_named.begin(), alone.files_named.end());
    if (!alone.launches.empty()) commands_end = std::ssize(order);
  }
  std::rotate(order.begin(), order.begin() + commands_end, order.end());
  std::erase_if(order, [&](const Text* text) {
    return run_by_others.contains(text->place.source) && !named_by_others.contains(text->place.source);
  });
  return order;
}

}  // namespace

std::vector<Launch> read_launches(const std::vector<std::string>& files, std::vector<std::string>& warnings) {
  std::vector<Text> texts;
  std::ranges::transform(files, std::back_inserter(texts), read_file);
  if (files.empty()) texts.push_back(read_file("-"));

  std::vector<Launch> launches;
  Shell given;
  for (const Text* text : reading_order(texts)) {
    const Findings findings = read_script(*text, texts, given);
    launches.insert(launches.end(), findings.launches.begin(), findings.launches.end());
    if (launches.size() > most_launches) {
      text->place.fail("at most " + std::to_string(most_launches) + " launch commands are read");
    }
    warnings.insert(warnings.end(), findings.warnings.begin(), findings.warnings.end());
  }
  std::set<Word> roles;
  for (const Launch& launch : launches) {
    if (!launch.is_spare) roles.insert(launch.role());
  }
  std::erase_if(launches,
                [&](const Launch& launch) { return launch.is_spare && roles.contains(launch.role()); });
  return launches;
}

}  // namespace baton::sglang
