// Jinja templates that describe the `tools` to a model whose chat template does not.
#pragma once

namespace baton::model {

// DeepSeek-V3's templates show calls and their results, but leave the description of the tools to their
// caller. `has_fences` is false for V3.1's form of a call.
inline constexpr const char* deepseek_v3_tool_preamble = R"jinja(## Tools
You have access to the following tools:

{% for tool in tools %}
### {{ tool.function.name }}
Description: {{ tool.function.description or "" }}

Parameters: {{ (tool.function.parameters or {}) | tojson }}

{% endfor %}
To call a tool, write exactly this, with the tool's name for NAME and a JSON object that fits its parameters for ARGUMENTS:
<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>
{%- if has_fences %}
function<｜tool▁sep｜>NAME
```json
ARGUMENTS
```
{%- else %}
NAME<｜tool▁sep｜>ARGUMENTS
{%- endif %}
<｜tool▁call▁end｜><｜tool▁calls▁end｜>

For several calls at once, put them all before <｜tool▁calls▁end｜>.)jinja";

// A model with no form of its own for a call is taught Qwen's.
inline constexpr const char* qwen_tool_preamble = R"jinja(You can call these tools:
<tools>
{% for tool in tools %}
{{ tool | tojson }}
{% endfor %}
</tools>

Write each call like this, with the tool's name for NAME and a JSON object that fits its parameters for ARGUMENTS:
<tool_call>
{"name": "NAME", "arguments": ARGUMENTS}
</tool_call>)jinja";

}  // namespace baton::model
