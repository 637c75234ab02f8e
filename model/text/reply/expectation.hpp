// What a request lets a reply hold. The reply's grammar and its parser are both made from this.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/text/reply/dialect.hpp"

namespace baton::model {

struct Tool {
  std::string name;
  std::string parameters;  // A JSON schema, as text.
  bool strict = false;     // Its arguments must follow the schema, even in a call that is not forced.
};

enum class Calls : std::uint8_t { allowed, required };

struct Expectation {
  ToolDialect dialect = ToolDialect::none;
  Reasoning reasoning = Reasoning::over;
  std::vector<Tool> tools;  // Those that may be called. With none, no text is taken for a call.
  Calls calls = Calls::allowed;
  bool parallel_calls = true;
  std::string content_format;  // The JSON of a structural tag's "format". Empty: any text.
};

// The JSON of the XGrammar structural tag that holds a reply to this, or nothing if any reply will do.
// Reasoning is never constrained. A reply with a content format is either that or tool calls.
// Throws GrammarError if a tool's parameters are not the schema of an object.
std::string structural_tag_for(const Expectation& expectation);

}  // namespace baton::model
