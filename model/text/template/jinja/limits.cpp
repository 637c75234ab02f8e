#include "model/text/template/jinja/limits.hpp"

#include "model/text/template/jinja/fail.hpp"

namespace baton::model::jinja {

Descent::Descent(int& depth, int limit) : depth_(depth) {
  check_depth(depth_ + 1, limit);
  ++depth_;
}

void check_depth(int depth, int limit) {
  if (depth > limit) fail("nested more than {} levels deep", limit);
}

void check_text_bytes(std::size_t bytes) {
  if (bytes > max_text_bytes) fail("text is longer than {} bytes", max_text_bytes);
}

void check_items(std::size_t count) {
  if (count > max_items) fail("a list has more than {} items", max_items);
}

}  // namespace baton::model::jinja
