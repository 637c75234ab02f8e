// An input is the source of a chat template, which is rendered for a short conversation.
#include <optional>

#include "model/text/template/deepseek_v32_template.hpp"
#include "model/text/template/deepseek_v4_template.hpp"
#include "model/text/template/dsml_macros.hpp"
#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/interpreter.hpp"
#include "model/text/template/jinja/limits.hpp"
#include "model/text/template/jinja/parser.hpp"
#include "model/text/template/message_values.hpp"
#include "model/text/utf8.hpp"
#include "tests/fuzz/target.hpp"

namespace baton::fuzz {
namespace {

namespace jinja = model::jinja;
using jinja::List;
using jinja::object;
using jinja::Value;

Value make_variables() {
  const Value arguments = object({{"city", Value("Zürich")}, {"days", Value(2.5)}});
  const Value call = object({{"function", object({{"name", Value("weather")}, {"arguments", arguments}})}});
  const List messages{object({{"role", Value("user")}, {"content", Value(" héllo\n😀 ")}}),
                      object({{"role", Value("assistant")},
                              {"content", Value("a</think>b")},
                              {"tool_calls", Value(List{call})}}),
                      object({{"role", Value("tool")}, {"content", Value("\"rain\"")}})};
  return object({{"messages", Value(messages)},
                 {"tools", Value(List{call})},
                 {"add_generation_prompt", Value(true)},
                 {"bos_token", Value("<s>")},
                 {"eos_token", Value("</s>")},
                 {"s", Value("a,é b\r\nC")},
                 {"n", Value(List{Value::count(3), Value::count(1), Value::count(3)})},
                 {"d", arguments}});
}

std::string render(const jinja::Block& program) {
  static const Value variables = make_variables();
  return jinja::interpret(program, variables.entries());
}

void check_output(std::string_view source, const jinja::Block& program, const std::string& output) {
  require(output.size() <= jinja::max_text_bytes, "the output is within its limit");
  require(model::is_valid_utf8(output), "the output is UTF-8");
  if (source.find("strftime_now") == source.npos) {
    require(render(program) == output, "rendering leaves nothing behind that changes the next");
  }
  if (source.find_first_of("{\r") == source.npos && !source.ends_with('\n')) {
    require(output == model::valid_utf8(source), "plain text stays as it is");
  }
}

Verdict check_template(std::string_view source) {
  std::optional<jinja::Block> program;
  std::string output;
  try {
    program = jinja::parse(source);
    output = render(*program);
  } catch (const jinja::RaisedByTemplate&) {
    return Verdict::refused;
  } catch (const model::TemplateError& error) {
    require(std::string_view(error.what()).starts_with("line "), "a refusal names its line");
    require(model::is_valid_utf8(error.what()), "a refusal is UTF-8");
    return Verdict::refused;
  }
  check_output(source, *program, output);
  return Verdict::accepted;
}

std::vector<std::string> template_seeds() {
  return {
      std::string(model::dsml_macros) + model::deepseek_v32_template,
      std::string(model::dsml_macros) + model::deepseek_v4_template,
      "{%- for m in messages if m.content -%}\n {{ loop.index0 ~ m['role'] }}{# why #}\n"
      "{% if loop.last %}{% break %}{% elif loop.first %}{% continue %}{% endif %}{% else %}-{% endfor %}",
      "{% macro f(a, b=2) %}{{ f(a - 1) if a else b }}{% endmacro %}{{ f(3, b=s) }}",
      "{% set v = namespace(a=[]) %}{% for k, x in d.items() %}{% set v.a = v.a + [(k, x)] %}{% endfor %}{{ "
      "v.a }}",
      "{% set t | upper %}x{% endset %}{% filter trim %} {{ t }} {% endfilter %}",
      "{{ 1 + 2 * -3 ** 2 // 4 % 5 / 1e3 }}{{ 1 < 2 <= 3 and not 'a' in s or none }}{{ s * 2 }}{{ [n] * 3 }}",
      R"({{ s[1:-1:2] }}{{ n[::-1][0] }}{{ n.0 }}{{ {'k': (1,), 2: true} }}{{ "\x41\u00e9\n" '\101' }})",
      "{{ s.split(',', 1) }}{{ s.rsplit() }}{{ s.strip('aC') }}{{ s.replace('', '-', 2) }}{{ s.splitlines() "
      "}}",
      "{{ s.find('b') }}{{ s.count('a') }}{{ s.startswith(('a', 'b')) }}{{ ','.join(d.keys()) }}{{ "
      "n.index(1) }}",
      "{{ tools | tojson(indent=2, sort_keys=true) }}{{ d | dictsort(by='key') }}{{ s | indent(2, true) | "
      "title }}",
      "{{ messages | selectattr('role', 'eq', 'user') | map(attribute='content') | map('trim') | join(' ') "
      "}}",
      "{{ n | unique | sort(reverse=true) | reject('odd') | sum }}{{ n | max }}{{ '1.5' | float | int | abs "
      "}}",
      "{{ range(1, 9, 2) | list }}{{ dict(d, a=1).get('z', x | default(0)) }}{{ 4 is divisibleby 2 }}",
      "{{ strftime_now('%d %b %Y') }}{% if s is not string %}{{ raise_exception(s) }}{% endif %}",
  };
}

}  // namespace

Target template_target() {
  return {.check = check_template,
          .seeds = template_seeds(),
          .words = words_of(
              "{{ }} {% %} {%- -%} {%+ {# #} for endfor if elif else endif set endset macro endmacro "
              "call endcall raw endraw generation recursive loop. previtem in is not and or none "
              "|first |last |length |reverse |items |string |lower |capitalize |min |select |list "
              "|replace( |map( |rejectattr( |tojson( ensure_ascii= separators= attribute= start= "
              ".rfind( .endswith( .lstrip( .values() sameas mapping sequence range(9999) *9999 ** "
              "9223372036854775807 -1 1e308 'nan' [] {} () '' \\U0010ffff \\ud800 é \xF0\x9F \r\n")};
}

}  // namespace baton::fuzz
