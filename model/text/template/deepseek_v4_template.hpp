// DeepSeek-V4's chat encoding. The release has a Python program in the place of a template. The English in it
// is what the model was trained on, so not a byte of it may change.
//
// In thinking mode a reply starts inside its reasoning. The reasoning of earlier turns is dropped, unless
// there are tools or `drop_thinking` is false. A client may send the reasoning back as it came, in the
// content and ended by </think>. Messages of users and tools that follow each other make one turn.
//
// A message's `task` asks for a quick answer of a fixed kind, such as a title. Its token takes the place of
// the assistant's header, or for "action" follows it, and the answer has no reasoning.
#pragma once

namespace baton::model {

inline constexpr const char* deepseek_v4_template = R"jinja(
{%- macro effort_text(level) -%}
{% if level == 1 %}
Reasoning Effort: Absolute maximum with no shortcuts permitted.
You MUST be very thorough in your thinking and comprehensively decompose the problem to resolve the root cause, rigorously stress-testing your logic against all potential paths, edge cases, and adversarial scenarios.
Explicitly write out your entire deliberation process, documenting every intermediate step, considered alternative, and rejected hypothesis to ensure absolutely no assumption is left unchecked.

{% elif level == 2 %}
Reasoning Effort: Beyond maximum — exhaustive, relentless, and uncompromising.
You MUST reason with the utmost depth and rigor, leaving absolutely nothing to chance: exhaustively decompose the problem into its most fundamental components, trace every causal chain to its root, and resolve the underlying cause rather than any surface symptom.
Do not stop reasoning until you have independently verified the solution from multiple angles and are certain that no assumption remains unchecked and no error remains undiscovered.

{% endif %}
{%- endmacro -%}

{%- macro tools_text() -%}
{{ "\n\n" }}## Tools

You have access to a set of tools to help answer the user's question. You can invoke tools by writing a "<｜DSML｜tool_calls>" block like the following:

<｜DSML｜tool_calls>
<｜DSML｜invoke name="$TOOL_NAME">
<｜DSML｜parameter name="$PARAMETER_NAME" string="true|false">$PARAMETER_VALUE</｜DSML｜parameter>
...
</｜DSML｜invoke>
<｜DSML｜invoke name="$TOOL_NAME2">
...
</｜DSML｜invoke>
</｜DSML｜tool_calls>

String parameters should be specified as is and set `string="true"`. For all other types (numbers, booleans, arrays, objects), pass the value in JSON format and set `string="false"`.

If thinking_mode is enabled (triggered by <think>), you MUST output your complete reasoning inside <think>...</think> BEFORE any tool calls or final response.

Otherwise, output directly after </think> with tool calls or final response.

### Available Tool Schemas

{% for tool in tools %}
{{ tool.function | tojson }}
{% endfor %}

You MUST strictly follow the above defined tool name and parameter schemas to invoke tool calls.
{% endmacro -%}

{#- Results have no ids in the prompt, so they are put in the order of their calls. -#}
{%- macro user_turn(parts, calls) -%}
  {%- set turn = namespace(results=[], place=0, shown=0) -%}
  {%- for part in parts if part.role == "tool" -%}
    {%- set turn.place = 0 -%}
    {%- for tool_call in calls -%}
      {%- if tool_call.id and tool_call.id == part.tool_call_id -%} {%- set turn.place = loop.index0 -%} {%- endif -%}
    {%- endfor -%}
    {%- set turn.results = turn.results + [{"place": turn.place, "text": part.content or ""}] -%}
  {%- endfor -%}
  {%- set results = turn.results | sort(attribute="place") -%}
  {%- for part in parts -%}
    {{ "<｜User｜>" if loop.first else "\n\n" }}
    {%- if part.role == "tool" -%}
      <tool_result>{{ results[turn.shown].text }}</tool_result>
      {%- set turn.shown = turn.shown + 1 -%}
    {%- else -%}
      {{ part.content or "" }}
    {%- endif -%}
  {%- endfor -%}
{%- endmacro -%}

{%- macro task_text(task, thinks) -%}
  {%- if task == "action" -%} <｜Assistant｜>{{ "<think>" if thinks else "</think>" }}<｜action｜>
  {%- else -%} <｜{{ task }}｜>
  {%- endif -%}
{%- endmacro -%}

{%- set tasks = ["action", "query", "authority", "domain", "title", "read_url"] -%}
{%- for message in messages -%}
  {%- if message.task is defined and message.task is not none and message.task not in tasks -%}
    {{ raise_exception("task must be one of " ~ tasks | join(", ")) }}
  {%- endif -%}
  {%- for key in ["wo_eos", "response_format", "content_blocks"] if message[key] -%}
    {{ raise_exception("a message's " ~ key ~ " is not supported") }}
  {%- endfor -%}
{%- endfor -%}

{%- if thinking_mode is defined and thinking_mode not in ["chat", "thinking"] -%}
  {{ raise_exception("thinking_mode must be chat or thinking") }}
{%- endif -%}
{%- set thinks = thinking or enable_thinking or thinking_mode == "thinking" -%}

{#- The first release has one level fewer than that of 0731: its max is the other's high. -#}
{%- set levels = {"none": 0, "minimal": 0, "low": 0, "medium": 1, "high": 1, "xhigh": 1, "max": 2} -%}
{%- if reasoning_effort and reasoning_effort not in levels -%}
  {{ raise_exception("reasoning_effort must be one of " ~ levels | join(", ")) }}
{%- endif -%}
{%- set effort = levels[reasoning_effort or "low"] - (1 if is_first_release else 0) -%}

{%- set user_roles = ["user", "tool"] -%}
{%- set chat = namespace(kept_from=0, parts=[], calls=[], task=none) -%}
{%- for message in messages -%}
  {%- if message.role in user_roles and drop_thinking != false and not tools -%}
    {%- set chat.kept_from = loop.index0 -%}
  {%- endif -%}
{%- endfor -%}

<｜begin▁of▁sentence｜>{{ effort_text(effort) if thinks else "" }}
{%- if tools and (not messages or messages[0].role != "system") -%} {{ tools_text() }} {%- endif -%}
{%- for message in messages -%}
  {%- set has_reasoning = thinks and loop.index0 >= chat.kept_from -%}
  {%- set next_role = none if loop.last else messages[loop.index].role -%}
  {%- if message.role == "system" -%}
    {{ message.content or "" }}{{ tools_text() if tools and loop.first else "" }}
  {%- elif message.role == "assistant" -%}
    {{ assistant_turn(message, has_reasoning and not chat.task, "tool_calls") }}
    {%- set chat.calls = message.tool_calls or chat.calls -%}
  {%- elif message.role in user_roles -%}
    {%- set chat.parts = chat.parts + [message] -%}
    {%- if next_role not in user_roles or (message.task and next_role == "user") -%}
      {{ user_turn(chat.parts, chat.calls) }}
      {%- set chat.parts = [] -%}
    {%- endif -%}
    {%- if next_role == "assistant" and not message.task -%}
      <｜Assistant｜>{{ "<think>" if has_reasoning else "</think>" }}
    {%- endif -%}
  {%- else -%}
    {{ raise_exception("DeepSeek-V4 has no role " ~ message.role) }}
  {%- endif -%}
  {%- set chat.task = message.task if next_role in [none, "assistant"] else none -%}
  {{ task_text(chat.task, thinks) if chat.task else "" }}
{%- endfor -%}
{%- if add_generation_prompt and not chat.task -%} <｜Assistant｜>{{ "<think>" if thinks else "</think>" }} {%- endif -%}
)jinja";

}  // namespace baton::model
