// DeepSeek-V4's chat encoding. The release has a Python program in the place of a template.
//
// In thinking mode a reply starts inside its reasoning. That of earlier turns is dropped, unless
// `drop_thinking` is false. A client may send it back as it came, in the content and ended by </think>.
#pragma once

namespace baton::model {

inline constexpr const char* deepseek_v4_template = R"jinja(
{%- if tools -%} {{ raise_exception("DeepSeek-V4's tools are not supported") }} {%- endif -%}
{%- if reasoning_effort -%} {{ raise_exception("reasoning_effort is not supported") }} {%- endif -%}
{%- if thinking_mode is defined and thinking_mode not in ["chat", "thinking"] -%}
  {{ raise_exception("thinking_mode must be chat or thinking") }}
{%- endif -%}
{%- set thinks = thinking or enable_thinking or thinking_mode == "thinking" -%}

{%- set reasoning = namespace(kept_from=0) -%}
{%- for message in messages -%}
  {%- if message.role == "user" and drop_thinking != false -%} {%- set reasoning.kept_from = loop.index0 -%} {%- endif -%}
{%- endfor -%}

<｜begin▁of▁sentence｜>
{%- for message in messages -%}
  {%- set has_reasoning = thinks and loop.index0 >= reasoning.kept_from -%}
  {%- if message.role == "system" -%}
    {{ message.content }}
  {%- elif message.role == "assistant" -%}
    {%- set parts = [message.reasoning_content or "", message.content] -%}
    {%- if not parts[0] and "</think>" in parts[1] -%} {%- set parts = parts[1].split("</think>", 1) -%} {%- endif -%}
    {%- if has_reasoning -%} {{ parts[0] }}</think> {%- endif -%}
    {{ parts[1] }}<｜end▁of▁sentence｜>
  {%- else -%}
    {%- set goes_on = not loop.first and messages[loop.index0 - 1].role == "user" -%}
    {{ "\n\n" if goes_on else "<｜User｜>" }}{{ message.content }}
    {%- if loop.last or messages[loop.index0 + 1].role == "assistant" -%}
      <｜Assistant｜>{{ "<think>" if has_reasoning else "</think>" }}
    {%- endif -%}
  {%- endif -%}
{%- endfor -%}
)jinja";

}  // namespace baton::model
