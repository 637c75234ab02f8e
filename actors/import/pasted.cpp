#include "actors/import/pasted.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>
#include <stdexcept>

namespace baton::sglang {
namespace {

constexpr std::size_t largest_file = 256 * 1024;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

struct Pasted {
  std::string source;
  std::string text;
};

std::string read_bytes(std::istream& stream, const std::string& source) {
  std::string bytes(largest_file + 1, '\0');
  stream.read(bytes.data(), std::ssize(bytes));
  if (stream.good()) throw std::runtime_error(source + ": a file of commands is at most 256 KiB");
  if (!stream.eof()) throw std::runtime_error("cannot read " + source + ": " + std::strerror(errno));
  bytes.resize(stream.gcount());
  return bytes;
}

bool is_text(std::string_view bytes) {
  const auto* start = reinterpret_cast<const utf8proc_uint8_t*>(bytes.data());
  return bytes.find('\0') == bytes.npos &&
         utf8proc_decompose(start, std::ssize(bytes), nullptr, 0, UTF8PROC_STABLE) >= 0;
}

// Files that `cat` has joined have a byte-order mark each.
std::string with_plain_lines(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    if (bytes.starts_with(byte_order_mark)) {
      bytes.remove_prefix(byte_order_mark.size());
      continue;
    }
    text += bytes.front() == '\r' ? '\n' : bytes.front();
    bytes.remove_prefix(bytes.starts_with("\r\n") ? 2 : 1);
  }
  return text;
}

Pasted read_file(const std::string& file) {
  const std::string source = file == "-" ? "stdin" : file;
  std::ifstream stream;
  if (file != "-") stream.open(file, std::ios::binary);
  const std::string bytes = read_bytes(file == "-" ? std::cin : stream, source);
  if (!is_text(bytes)) throw std::runtime_error(source + ": this is not UTF-8 text; save the file as UTF-8");
  return {source, with_plain_lines(bytes)};
}

bool starts_sglang(const Pasted& pasted) {
  Scripts alone;
  alone.read_text(pasted.text, pasted.source);
  return !alone.launches().empty();
}

}  // namespace

Scripts read_scripts(const std::vector<std::string>& files) {
  std::vector<Pasted> texts;
  std::ranges::transform(files, std::back_inserter(texts), read_file);
  if (files.empty()) texts.push_back(read_file("-"));

  // Files of variables that come after the last command hold for every command.
  const auto last = std::find_if(texts.rbegin(), texts.rend(), starts_sglang);
  std::rotate(texts.begin(), last.base(), texts.end());
  Scripts scripts;
  for (const Pasted& pasted : texts) scripts.read_text(pasted.text, pasted.source);
  return scripts;
}

}  // namespace baton::sglang
