// All that a core may do with a user's content, besides counting it and passing it on.
#pragma once

#include "messages/base.pb.h"

namespace baton::msg {

// For tokens: the result holds those of `content`, then those of `more`.
inline void append(Content& content, const Content& more) {
  content.set_count(content.count() + more.count());
  content.mutable_opaque()->append(more.opaque());
}

}  // namespace baton::msg
