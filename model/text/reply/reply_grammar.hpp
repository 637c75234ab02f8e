// The grammars of the two kinds of reply that reply_reader.hpp has readers for.
#pragma once

#include "model/text/reply/expectation.hpp"
#include "model/text/reply/tag_formats.hpp"

namespace baton::model::tags {

// These are null if any reply will do. With `is_loose`, only strict tools follow their schemas.
Format marked_reply(const Expectation& expectation, bool is_loose);
Format harmony_reply(const Expectation& expectation, bool is_loose);

}  // namespace baton::model::tags
