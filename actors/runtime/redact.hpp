// Serializes messages without users' content, for a trace or the console.
#pragma once

#include <string>

#include "actors/protocol/inbox.hpp"

namespace baton::actors {

// Serializes the message with only the count of each msg::Content in it. The first form reuses the memory of
// `bytes`.
void serialize_redacted(const Message& message, std::string& bytes);
std::string serialize_redacted(const Message& message);

// `type` is the message's full name. Null for a type that this build lacks, or a damaged body.
MessagePtr parse_message(const std::string& type, const std::string& body);

}  // namespace baton::actors
