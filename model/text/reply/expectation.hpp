// What a request allows in a reply: tools, reasoning and a content format. The reply's grammar and its parser
// are both made from this.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/text/parameter_types.hpp"
#include "model/text/reply/dialect.hpp"

namespace baton::model {

struct Tool {
  std::string name;
  std::string parameters;  // A JSON schema, as text.
  bool strict = false;     // Its arguments must follow the schema, even in a call that is not forced.
  std::string field;       // Where the request has the schema, for errors.
  ParameterTypes types;    // Only the dialects that write strings without quotes need these.
};

enum class Calls : std::uint8_t { allowed, required };

struct Expectation {
  ToolDialect dialect = ToolDialect::none;
  ReasoningDialect reasoning_dialect = ReasoningDialect::none;
  Reasoning reasoning = Reasoning::over;
  std::vector<Tool> tools;  // The tools that may be called. If empty, no text is parsed as a call.
  Calls calls = Calls::allowed;
  bool parallel_calls = true;
  std::string content_format;  // The JSON of a structural tag's "format". Empty: any text.
  // If set, every call follows its schema as far as that can be enforced. A model that was not trained for
  // calls needs this.
  bool follows_schemas = false;

  // These matter only to the parser.
  // If false, a call is held until it is whole, and a broken call becomes content.
  bool streams_calls = true;
  bool trims_reasoning = true;     // If false, the reasoning keeps its markers and the spaces around them.
  bool continues_message = false;  // The reply goes on from text that the client wrote.
};

// Whether the request demands a schema or a call. Otherwise a grammar only keeps calls well-formed.
bool needs_grammar(const Expectation& expectation);

// The JSON of the XGrammar structural tag that constrains a reply to the expectation, or an empty string if
// any reply will do. Once a call opens, it must name a tool and its arguments must be an object. Reasoning is
// never constrained. A reply with a content format is either content in that format or tool calls. Throws
// GrammarError if a tool's parameters are not the schema of an object.
std::string structural_tag_for(const Expectation& expectation);

// Like structural_tag_for(), but a tool that is not strict takes any arguments. Empty if that makes no
// difference.
std::string looser_tag_for(const Expectation& expectation);

}  // namespace baton::model
