// The markers with which each dialect writes its reasoning and its tool calls. Chat templates, reply parsers
// and grammars all read them.
#pragma once

#include <array>
#include <string_view>

namespace baton::model {

struct ReasoningMarkers {
  std::string_view open;
  std::string_view close;
};

inline constexpr ReasoningMarkers think_markers{"<think>", "</think>"};

// Gemma 4 reasons in a channel named "thought".
inline constexpr std::string_view gemma4_channel_open = "<|channel>";
inline constexpr ReasoningMarkers gemma4_thought_markers{"<|channel>thought", "<channel|>"};

// In the order in which they appear. A dialect leaves the markers that it lacks empty.
struct CallMarkers {
  std::string_view section_open;  // Around all of a reply's calls.
  std::string_view call_open;
  std::string_view name_open;
  std::string_view name_close;
  std::string_view fence_open;  // Around the arguments.
  std::string_view key_open;    // These five spell a parameter, where the arguments are not a JSON object.
  std::string_view key_close;
  std::string_view value_open;
  std::string_view value_margin;  // On both sides of the value.
  std::string_view value_close;
  std::string_view fence_close;
  std::string_view call_close;
  std::string_view separator;
  std::string_view section_close;
};

// <tool_call>\n{"name": "f", "arguments": {...}}\n</tool_call>
inline constexpr CallMarkers qwen_markers{.call_open = "<tool_call>", .call_close = "</tool_call>"};

// {"name": "f", "parameters": {...}}, which needs no marker at the start of an answer or after a call.
inline constexpr CallMarkers llama3_markers{.call_open = "<|python_tag|>", .separator = ";"};

inline constexpr CallMarkers deepseek_v3_markers{
    .section_open = "<｜tool▁calls▁begin｜>",
    .call_open = "<｜tool▁call▁begin｜>",
    .name_open = "function<｜tool▁sep｜>",
    .name_close = "\n",
    .fence_open = "```json",
    .fence_close = "```",
    .call_close = "<｜tool▁call▁end｜>",
    .section_close = "<｜tool▁calls▁end｜>",
};

inline constexpr CallMarkers deepseek_v31_markers{
    .section_open = deepseek_v3_markers.section_open,
    .call_open = deepseek_v3_markers.call_open,
    .name_close = "<｜tool▁sep｜>",
    .call_close = deepseek_v3_markers.call_close,
    .section_close = deepseek_v3_markers.section_close,
};

// One of these comes between a key and its value.
inline constexpr std::string_view dsml_text_follows = R"(" string="true">)";
inline constexpr std::string_view dsml_json_follows = R"(" string="false">)";

inline constexpr CallMarkers deepseek_v4_markers{
    .section_open = "<｜DSML｜tool_calls>",
    .call_open = "<｜DSML｜invoke",
    .name_open = " name=\"",
    .name_close = "\">",
    .key_open = "<｜DSML｜parameter name=\"",
    .value_close = "</｜DSML｜parameter>",
    .call_close = "</｜DSML｜invoke>",
    .section_close = "</｜DSML｜tool_calls>",
};

inline constexpr CallMarkers deepseek_v32_markers = [] {
  CallMarkers markers = deepseek_v4_markers;
  markers.section_open = "<｜DSML｜function_calls>";
  markers.section_close = "</｜DSML｜function_calls>";
  return markers;
}();

// <tool_call>\n<function=f>\n<parameter=key>\nvalue\n</parameter>\n</function>\n</tool_call>
// Each call has a section of its own, which the model sometimes forgets to open.
inline constexpr CallMarkers qwen3_coder_markers{
    .section_open = qwen_markers.call_open,
    .call_open = "<function=",
    .name_close = ">",
    .key_open = "<parameter=",
    .key_close = ">",
    .value_margin = "\n",
    .value_close = "</parameter>",
    .call_close = "</function>",
    .section_close = qwen_markers.call_close,
};

// <tool_call>f<arg_key>key</arg_key><arg_value>value</arg_value></tool_call>
inline constexpr CallMarkers glm_markers{
    .call_open = qwen_markers.call_open,
    .key_open = "<arg_key>",
    .key_close = "</arg_key>",
    .value_open = "<arg_value>",
    .value_close = "</arg_value>",
    .call_close = qwen_markers.call_close,
};

// <|tool_call>call:f{key:<|"|>text<|"|>,other:[1,true]}<tool_call|>
// The arguments are like JSON, but keys are bare, and a string lies unescaped between two of these quotes.
inline constexpr std::string_view gemma4_quote = R"(<|"|>)";
inline constexpr CallMarkers gemma4_markers{
    .call_open = "<|tool_call>", .name_open = "call:", .call_close = "<tool_call|>"};

// gpt-oss's format. A reply is a series of messages, and the prompt has begun the header of the first:
// <|channel|>analysis<|message|>reasoning<|end|><|start|>assistant<|channel|>final<|message|>text<|return|>
// A call is a message with a recipient:
// <|channel|>commentary to=functions.f <|constrain|>json<|message|>{...}<|call|>
namespace harmony {
inline constexpr std::string_view start = "<|start|>";
inline constexpr std::string_view channel = "<|channel|>";
inline constexpr std::string_view constrain = "<|constrain|>";
inline constexpr std::string_view message = "<|message|>";
inline constexpr std::string_view end = "<|end|>";
inline constexpr std::string_view end_of_call = "<|call|>";
inline constexpr std::string_view end_of_reply = "<|return|>";
inline constexpr std::array markers{start, channel, constrain, message, end, end_of_call, end_of_reply};

inline constexpr std::string_view analysis_header = "<|channel|>analysis<|message|>";
}  // namespace harmony

}  // namespace baton::model
