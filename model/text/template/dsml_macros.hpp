// The Jinja macros with which the chat encodings of DeepSeek-V3.2 and V4 both write the assistant's turn.
// `section` names the element around its calls.
#pragma once

namespace baton::model {

inline constexpr const char* dsml_macros = R"jinja(
{%- macro invocation(function) -%}
  {%- set arguments = function.arguments if function.arguments is mapping else {"arguments": function.arguments} -%}
  <｜DSML｜invoke name="{{ function.name }}">{{ "\n" }}
  {%- for key, value in arguments.items() -%}
    <｜DSML｜parameter name="{{ key }}" string="{{ value is string | tojson }}">
    {{- value if value is string else value | tojson -}}
    </｜DSML｜parameter>{{ "" if loop.last else "\n" }}
  {%- endfor -%}
  {{ "\n" }}</｜DSML｜invoke>{{ "\n" }}
{%- endmacro -%}

{%- macro assistant_turn(message, has_reasoning, section) -%}
  {%- set parts = [message.reasoning_content or "", message.content or ""] -%}
  {%- if not parts[0] and "</think>" in parts[1] -%} {%- set parts = parts[1].split("</think>", 1) -%} {%- endif -%}
  {%- if has_reasoning -%} {{ parts[0] }}</think> {%- endif -%}
  {{ parts[1] }}
  {%- if message.tool_calls -%}
    {{ "\n\n" }}<｜DSML｜{{ section }}>{{ "\n" }}
    {%- for tool_call in message.tool_calls -%} {{ invocation(tool_call.function) }} {%- endfor -%}
    </｜DSML｜{{ section }}>
  {%- endif -%}
  <｜end▁of▁sentence｜>
{%- endmacro -%}
)jinja";

}  // namespace baton::model
