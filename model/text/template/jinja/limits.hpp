// Bounds on what a Jinja template may use, so that neither a template nor a request can exhaust the stack,
// memory or time.
#pragma once

#include <cstddef>

namespace baton::model::jinja {

// With sanitizers, an input that reaches the real limits runs for minutes.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
inline constexpr std::size_t limit_divisor = 512;
#else
inline constexpr std::size_t limit_divisor = 1;
#endif

// The deepest nesting of expressions, of blocks, and of lists and dicts.
inline constexpr int max_nesting = 200;
// The deepest recursion of the interpreter's own calls, which a recursive macro adds to.
inline constexpr int max_recursion = 500;
// The size of any string and of the output: about ten times a prompt of a million tokens.
inline constexpr std::size_t max_text_bytes = (std::size_t{64} << 20U) / limit_divisor;
inline constexpr std::size_t max_items = 1'000'000 / limit_divisor;
// The size of a list or dict with all that it holds, counting a shared part each time that it appears.
inline constexpr std::size_t max_value_bytes = 4 * max_text_bytes;
// Expressions and loop rounds in one rendering. Published templates take a few hundred for each message.
inline constexpr std::size_t max_steps = 20'000'000 / limit_divisor;

// Counts one level of recursion while it lives.
class Descent {
 public:
  Descent(int& depth, int limit);
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { --depth_; }

 private:
  int& depth_;
};

// These throw TemplateError.
void check_depth(int depth, int limit);
void check_text_bytes(std::size_t bytes);
void check_items(std::size_t count);

}  // namespace baton::model::jinja
