// The regular expressions of tokenizer.json: written for Oniguruma, run by PCRE2.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace baton::model {

class Regex {
 public:
  // Refuses syntax that the two engines read differently, and patterns that match the empty text.
  explicit Regex(std::string_view pattern);

  // Visits the matches and the stretches between them, in order. The text must be valid UTF-8.
  void split(std::string_view text, const std::function<void(std::string_view)>& visit) const;

  bool is_found_in(std::string_view text) const;

 private:
  const pcre2_real_code_8* code_for(std::string_view text) const;

  std::shared_ptr<pcre2_real_code_8> code_;
  // Slower, as its classes also list the characters that are newer than PCRE2's tables.
  std::shared_ptr<pcre2_real_code_8> recent_code_;
};

}  // namespace baton::model
