// Which of the markers in model/text/call_markers.hpp a reply's reasoning and tool calls use.
#pragma once

#include "model/text/call_markers.hpp"
#include "model/text/reply/expectation.hpp"

namespace baton::model {

constexpr bool is_dsml(ToolDialect dialect) {
  return dialect == ToolDialect::deepseek_v32 || dialect == ToolDialect::deepseek_v4;
}

// Harmony's markers have another shape, so neither of these is for it.
constexpr const ReasoningMarkers& markers_of(ReasoningDialect dialect) {
  return dialect == ReasoningDialect::gemma4 ? gemma4_thought_markers : think_markers;
}

constexpr const CallMarkers& markers_of(ToolDialect dialect) {
  if (dialect == ToolDialect::gemma4) return gemma4_markers;
  if (dialect == ToolDialect::llama3) return llama3_markers;
  if (dialect == ToolDialect::deepseek_v3) return deepseek_v3_markers;
  if (dialect == ToolDialect::deepseek_v31) return deepseek_v31_markers;
  if (dialect == ToolDialect::deepseek_v4) return deepseek_v4_markers;
  if (dialect == ToolDialect::deepseek_v32) return deepseek_v32_markers;
  if (dialect == ToolDialect::qwen3_coder) return qwen3_coder_markers;
  return dialect == ToolDialect::glm ? glm_markers : qwen_markers;
}

// The dialect that this reply's calls are in, or none if it can have no calls. A model without a dialect can
// still be forced to call a tool, as the grammar writes the markers for it.
inline ToolDialect dialect_of_calls(const Expectation& expectation) {
  if (expectation.tools.empty()) return ToolDialect::none;
  const bool borrows = expectation.dialect == ToolDialect::none && expectation.calls == Calls::required;
  if (!borrows) return expectation.dialect;
  return expectation.reasoning_dialect == ReasoningDialect::harmony ? ToolDialect::harmony
                                                                    : ToolDialect::qwen;
}

}  // namespace baton::model
