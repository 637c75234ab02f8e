// A fuzz target gives any bytes to one of our parsers, and checks what must hold of the result.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace baton::fuzz {

enum class Verdict : std::uint8_t { accepted, refused };

struct Target {
  // Any exception is a finding.
  Verdict (*check)(std::string_view input);
  std::vector<std::string> seeds;     // Each is accepted.
  std::vector<std::string> words;     // Of the format, for mutations to insert.
  std::vector<std::string> findings;  // Inputs that once failed.
};

// Each is in the file of its name.
Target safetensors_target();
Target tokenizer_target();
Target template_target();
Target tool_calls_target();
Target trace_target();
Target trace_context_target();
Target translation_target();
Target workload_target();

// Not a std::runtime_error, which is how parsers refuse.
inline void require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(std::string("it does not hold that ") + property);
}

inline bool mentions(const std::exception& error, std::string_view text) {
  return std::string_view(error.what()).find(text) != std::string_view::npos;
}

// Removes and returns what comes before the first separator, or all of it.
inline std::string_view take_until(std::string_view& input, std::string_view separator) {
  const std::string_view part = input.substr(0, input.find(separator));
  input.remove_prefix(part.size());
  if (!input.empty()) input.remove_prefix(separator.size());
  return part;
}

// 0 at the end.
inline std::uint8_t take_byte(std::string_view& input) {
  if (input.empty()) return 0;
  const char byte = input.front();
  input.remove_prefix(1);
  return static_cast<std::uint8_t>(byte);
}

// Of a text with spaces between them.
inline std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  while (!text.empty()) {
    const std::string_view word = take_until(text, " ");
    if (!word.empty()) words.emplace_back(word);
  }
  return words;
}

}  // namespace baton::fuzz
