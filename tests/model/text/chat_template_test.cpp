#include "model/text/template/chat_template.hpp"

#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "tests/model/text/scratch_folder.hpp"

namespace baton::model {
namespace {

using doctest::Contains;
using Json = nlohmann::ordered_json;

ChatTemplate load(const ScratchFolder& folder) {
  const auto loaded = ChatTemplate::load(folder.path());
  if (!loaded) throw std::logic_error("the folder has no template");
  return *loaded;
}

ChatTemplate load(std::string_view source) {
  const ScratchFolder folder;
  folder.write("chat_template.jinja", source);
  return load(folder);
}

std::string render(std::string_view source) {
  return load(source).render(Json::object());
}

std::string repeat(std::string_view text, int times) {
  std::string repeated;
  for (int count = 0; count < times; ++count) repeated += text;
  return repeated;
}

TEST_CASE("chat_template.jinja comes before tokenizer_config.json") {
  const ScratchFolder folder;
  CHECK_FALSE(ChatTemplate::load(folder.path()));
  folder.write("tokenizer_config.json", R"({"chat_template": null})");
  CHECK_FALSE(ChatTemplate::load(folder.path()));
  folder.write("tokenizer_config.json", R"({"chat_template": "config"})");
  CHECK(load(folder).render(Json::object()) == "config");
  folder.write("chat_template.jinja", "\uFEFFits own\r\nfile\r\n");
  CHECK(load(folder).render(Json::object()) == "its own\nfile");
  folder.write("additional_chat_templates/tool_use.jinja", "tools");
  CHECK(load(folder).render({{"tools", Json::array()}}) == "tools");
}

TEST_CASE("DeepSeek-V4 keeps the reasoning of the turn in hand, or of all") {
  const ScratchFolder folder;
  folder.write("config.json", R"({"model_type": "deepseek_v4"})");
  Json reply;
  SUBCASE("in a field of its own") {
    reply = {{"reasoning_content", "r"}, {"content", "b"}};
  }
  SUBCASE("in the content") {
    reply = {{"content", "r</think>b"}};
  }
  const auto encode = [&](Json arguments) {
    arguments["messages"] =
        Json::parse(R"([{"role": "system", "content": "S"}, {"role": "user", "content": "a"},
        {"role": "assistant"}, {"role": "user", "content": "c"}, {"role": "user", "content": "d"}])");
    arguments["messages"][2].update(reply);
    arguments["add_generation_prompt"] = true;
    return load(folder).render(arguments);
  };
  const std::string start = "<｜begin▁of▁sentence｜>S<｜User｜>a<｜Assistant｜>";
  const std::string middle = "</think>b<｜end▁of▁sentence｜><｜User｜>c\n\nd<｜Assistant｜>";
  CHECK(encode(Json::object()) == start + middle + "</think>");
  CHECK(encode({{"thinking", true}}) == start + middle + "<think>");
  CHECK(encode({{"thinking_mode", "thinking"}, {"drop_thinking", false}}) ==
        start + "<think>r" + middle + "<think>");
  CHECK_THROWS_WITH(encode({{"thinking_mode", "deep"}}), Contains("thinking_mode"));
}

TEST_CASE("of named templates, tool_use serves requests with tools") {
  const ScratchFolder folder;
  folder.write("tokenizer_config.json", R"({"chat_template": [{"name": "tool_use", "template": "tools"},
      {"name": "default", "template": "plain"}, {"name": "rag", "template": "{% include 'unread' %}"}]})");
  CHECK(load(folder).render({{"tools", nullptr}}) == "plain");
  CHECK(load(folder).render({{"tools", Json::array({1})}}) == "tools");
  folder.write("tokenizer_config.json", R"({"chat_template": [{"name": "rag", "template": ""}]})");
  CHECK_THROWS_WITH(load(folder), Contains("none is named 'default'"));
  folder.write("tokenizer_config.json", R"({"chat_template": 3})");
  CHECK_THROWS_WITH(load(folder), Contains("expected a string"));
}

TEST_CASE("a template sees the model's named tokens, unless the caller overrides them") {
  const ScratchFolder folder;
  folder.write("chat_template.jinja",
               "{{ bos_token }} {{ eos_token }} {{ pad_token is defined }} {{ unk_token }}");
  folder.write("tokenizer_config.json",
               R"({"bos_token": "<s>", "eos_token": {"content": "</s>"}, "pad_token": null})");
  folder.write("special_tokens_map.json", R"({"unk_token": "?"})");
  CHECK(load(folder).render(Json::object()) == "<s> </s> False ?");
  CHECK(load(folder).render({{"bos_token", "^"}}) == "^ </s> False ?");
}

TEST_CASE("invalid UTF-8 in a message renders as U+FFFD") {
  CHECK(load("{{ text | trim }}").render({{"text", "a\xE2\x82 "}}) == "a\uFFFD");
}

TEST_CASE("what we lack is refused at load, by name, even where it would never run") {
  CHECK_THROWS_WITH(load("\n{% if false %}{{ x | wordwrap }}{% endif %}"),
                    Contains("chat_template.jinja, line 2: the filter 'wordwrap' is not supported"));
  CHECK_THROWS_WITH(load("{{ x is escaped }}"), Contains("the test 'escaped'"));
  CHECK_THROWS_WITH(load("{{ x | map('urlize') }}"), Contains("the filter 'urlize'"));
  CHECK_THROWS_WITH(load("{{ x | selectattr('a', 'upper') }}"), Contains("the test 'upper'"));
  CHECK_THROWS_WITH(load("{{ x | int(base=2) }}"), Contains("the argument 'base'"));
  CHECK_THROWS_WITH(load("{{ x.zfill(3) }}"), Contains("the method 'zfill'"));
  CHECK_THROWS_WITH(load("{{ '%s' % x }}"), Contains("formatting a string with '%'"));
  CHECK_THROWS_WITH(load("{{ lipsum() }}"), Contains("the function 'lipsum'"));
  CHECK_THROWS_WITH(load("{{ range(*x) }}"), Contains("unpacking"));
  CHECK_THROWS_WITH(load("{% include 'x' %}"), Contains("the tag 'include'"));
  CHECK_THROWS_WITH(load("{% raw %}{{ ' {% endraw %}"), Contains("the tag 'raw'"));
  CHECK_THROWS_WITH(load("{% for a in b recursive %}{% endfor %}"), Contains("'recursive'"));
}

TEST_CASE("bad syntax is refused at load") {
  for (const char* source :
       {"{{", "{{ }}", "{{ 1 2 }}", "{{ 'a }}", "{{ '\\u12' }}", "{{ a[] }}", "{{ a ? b }}", "{#",
        "{% if a %}", "{% endif %}", "{% if a %}{% endfor %}", "{% break %}", "{% set %}",
        "{{ range(a=1, 2) }}", "{{ 99999999999999999999 }}"}) {
    CAPTURE(source);
    CHECK_THROWS_WITH_AS(load(source), Contains("line 1: "), TemplateError);
  }
}

TEST_CASE("errors while rendering say where, and raise_exception speaks for itself") {
  CHECK_THROWS_WITH_AS(render("a\n{{ missing.role }}"), "line 2 of the chat template: 'missing' is undefined",
                       TemplateError);
  CHECK_THROWS_WITH_AS(render("{{ raise_exception('No system role') }}"), "No system role", TemplateError);
}

TEST_CASE("nesting is bounded") {
  const Contains too_deep("levels deep");
  for (const char* unit : {"(", "[", "-", "not ", "1 + ", "1 if 1 else "}) {
    CHECK_THROWS_WITH_AS(load("{{ " + repeat(unit, 10'000) + "1 }}"), too_deep, TemplateError);
  }
  CHECK_THROWS_WITH_AS(load(repeat("{% if 1 %}", 10'000)), too_deep, TemplateError);
  CHECK_THROWS_WITH_AS(render("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), too_deep, TemplateError);
  CHECK_THROWS_WITH_AS(
      render("{% set s = namespace() %}{% for _ in range(999) %}{% set s.v = [s.v] %}{% endfor %}"), too_deep,
      TemplateError);
  const Json deep = Json::parse("{\"a\":" + repeat("[", 1000) + repeat("]", 1000) + "}");
  CHECK_THROWS_WITH_AS(load("").render(deep), too_deep, TemplateError);
}

TEST_CASE("size and work are bounded") {
  CHECK_THROWS_WITH(render("{% set a = 'a' * 9999 %}{% for _ in a %}{{ a }}{% endfor %}"),
                    Contains("longer than"));
  CHECK_THROWS_WITH(render("{{ [1, 2] * 10 ** 12 }}"), Contains("items"));
  CHECK_THROWS_WITH(render("{{ range(10 ** 12) }}"), Contains("items"));
  CHECK_THROWS_WITH(render("{{ 2 ** 64 }}"), Contains("64 bits"));
  CHECK_THROWS_WITH(
      render("{% set s = namespace() %}{% for _ in range(99) %}{% set s.v = [s.v, s.v] %}{% endfor %}"),
      Contains("holds more than"));
  CHECK_THROWS_WITH(
      render("{% set r = range(99999) %}{% for _ in r %}{% for _ in r %}{% break %}{% endfor %}{% endfor %}"),
      Contains("steps"));
}

}  // namespace
}  // namespace baton::model
