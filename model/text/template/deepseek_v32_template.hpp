// DeepSeek-V3.2's chat encoding. The release has a Python program in the place of a template. The English in
// it is what the model was trained on, so not a byte of it may change.
//
// In thinking mode a reply starts inside its reasoning, and only the turns after the user's last message keep
// theirs. A client may send the reasoning back as it came, in the content and ended by </think>. The results
// of calls go into the assistant's turn, which then goes on with no new header.
#pragma once

namespace baton::model {

inline constexpr const char* deepseek_v32_template = R"jinja(
{%- macro tools_text() -%}
{{ "\n\n" }}## Tools

You have access to a set of tools you can use to answer the user's question.
You can invoke functions by writing a "<｜DSML｜function_calls>" block like the following as part of your reply to the user:
<｜DSML｜function_calls>
<｜DSML｜invoke name="$FUNCTION_NAME">
<｜DSML｜parameter name="$PARAMETER_NAME" string="true|false">$PARAMETER_VALUE</｜DSML｜parameter>
...
</｜DSML｜invoke>
<｜DSML｜invoke name="$FUNCTION_NAME2">
...
</｜DSML｜invoke>
</｜DSML｜function_calls>

String and scalar parameters should be specified as is without any escaping or quotes, while lists and objects should use JSON format. The "string" attribute should be set to "true" for string type parameters and "false" for other types (numbers, booleans, arrays, objects).

If the thinking_mode is enabled, then after function results you should strongly consider outputting a thinking block. Here is an example:

<｜DSML｜function_calls>
...
</｜DSML｜function_calls>

<function_results>
...
</function_results>

<think>...thinking about results</think>

Here are the functions available in JSONSchema format:
<functions>
{% for tool in tools %}
{{ tool.function | tojson }}
{% endfor %}
</functions>
{% endmacro -%}

{#- Results have no ids in the prompt, so they are put in the order of their calls. -#}
{%- macro results_text(results, calls) -%}
  {%- set ids = calls | map(attribute="id") | select | list -%}
  {{ "\n\n" }}<function_results>
  {%- for id in ids | unique -%}
    {%- for result in results if result.tool_call_id == id -%}
      {{ "\n" }}<result>{{ result.content or "" }}</result>
    {%- endfor -%}
  {%- endfor -%}
  {%- for result in results if result.tool_call_id not in ids -%}
    {{ "\n" }}<result>{{ result.content or "" }}</result>
  {%- endfor -%}
  {{ "\n" }}</function_results>
{%- endmacro -%}

{%- if thinking_mode is defined and thinking_mode not in ["chat", "thinking"] -%}
  {{ raise_exception("thinking_mode must be chat or thinking") }}
{%- endif -%}
{%- set thinks = thinking or enable_thinking or thinking_mode == "thinking" -%}

{%- set chat = namespace(last_user=-1, calls=[], results=[]) -%}
{%- for message in messages -%}
  {%- if message.role == "user" -%} {%- set chat.last_user = loop.index0 -%} {%- endif -%}
{%- endfor -%}

<｜begin▁of▁sentence｜>
{%- if tools and (not messages or messages[0].role != "system") -%} {{ tools_text() }} {%- endif -%}
{%- for message in messages -%}
  {%- set has_reasoning = thinks and loop.index0 >= chat.last_user -%}
  {%- set reply_start = "<think>" if has_reasoning else "</think>" -%}
  {%- set awaits_reply = add_generation_prompt or not loop.last -%}
  {%- if message.role == "system" -%}
    {{ message.content or "" }}{{ tools_text() if tools and loop.first else "" }}
  {%- elif message.role == "user" -%}
    <｜User｜>{{ message.content or "" }}{{ "<｜Assistant｜>" ~ reply_start if awaits_reply else "" }}
  {%- elif message.role == "assistant" -%}
    {{ assistant_turn(message, has_reasoning, "function_calls") }}
    {%- set chat.calls = message.tool_calls or [] -%}
  {%- elif message.role == "tool" -%}
    {%- set chat.results = chat.results + [message] -%}
    {%- if loop.last or messages[loop.index].role != "tool" -%}
      {{ results_text(chat.results, chat.calls) }}{{ "\n\n" ~ reply_start if awaits_reply else "" }}
      {%- set chat.results = [] -%}
    {%- endif -%}
  {%- else -%}
    {{ raise_exception("DeepSeek-V3.2 has no role " ~ message.role) }}
  {%- endif -%}
{%- endfor -%}
)jinja";

}  // namespace baton::model
