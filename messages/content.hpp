// Appends one opaque payload to another. A core may do only this with a payload, besides reading its count
// and passing it on.
#pragma once

#include "messages/base.pb.h"

namespace baton::msg {

// For payloads of tokens: `content` ends up with its own tokens, followed by the tokens of `more`.
inline void append(Content& content, const Content& more) {
  content.set_count(content.count() + more.count());
  content.mutable_opaque()->append(more.opaque());
}

}  // namespace baton::msg
