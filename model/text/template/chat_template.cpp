#include "model/text/template/chat_template.hpp"

#include <limits>
#include <map>
#include <nlohmann/json.hpp>

#include "model/text/call_markers.hpp"
#include "model/text/model_folder.hpp"
#include "model/text/template/call_style.hpp"
#include "model/text/template/deepseek_v32_template.hpp"
#include "model/text/template/deepseek_v4_template.hpp"
#include "model/text/template/dsml_macros.hpp"
#include "model/text/template/jinja/fail.hpp"
#include "model/text/template/jinja/interpreter.hpp"
#include "model/text/template/jinja/limits.hpp"
#include "model/text/template/jinja/parser.hpp"
#include "model/text/template/template_trials.hpp"
#include "model/text/template/tool_preambles.hpp"
#include "model/text/utf8.hpp"

namespace baton::model {
namespace {

using jinja::Value;
using nlohmann::json;
using nlohmann::ordered_json;
using std::filesystem::path;

struct Source {
  std::string origin;  // For errors.
  std::string text;
};

// A model may name several templates. transformers picks only "default" and "tool_use" by itself.
using Sources = std::map<std::string, Source>;

Sources read_template_files(const path& folder) {
  Sources sources;
  const auto read = [&](const char* name, const path& file) {
    if (has_small_file(file)) sources[name] = {file.string(), read_text_file(file)};
  };
  read("default", folder / "chat_template.jinja");
  if (!sources.empty()) read("tool_use", folder / "additional_chat_templates" / "tool_use.jinja");
  return sources;
}

Sources read_config_templates(const path& file) {
  const json config = read_optional_json_object(file);
  const json& templates = member(config, "chat_template");
  const std::string origin = file.string() + ", chat_template";
  if (templates.is_string()) return {{"default", {origin, templates.get<std::string>()}}};
  Sources sources;
  for (const json& entry : templates) {
    const json& name = member(entry, "name");
    const json& text = member(entry, "template");
    if (!name.is_string() || !text.is_string()) {
      jinja::fail("{}: expected a string, or a list of objects with a name and a template", origin);
    }
    sources[name] = {fmt::format("{} '{}'", origin, name.get<std::string>()), text.get<std::string>()};
  }
  if (!sources.empty() && !sources.contains("default")) jinja::fail("{}: none is named 'default'", origin);
  return sources;
}

Sources built_in_templates(const path& config_file) {
  const json config = read_optional_json_object(config_file);
  if (member(config, "model_type") == "deepseek_v32")
    return {{"default", {"DeepSeek-V3.2's chat encoding", std::string(dsml_macros) + deepseek_v32_template}}};
  if (member(config, "model_type") != "deepseek_v4") return {};
  // In config.json, only the draft model tells the 0731 release from the first release.
  const bool is_first_release = !config.contains("dspark_block_size");
  const std::string setting = fmt::format("{{% set is_first_release = {} %}}", is_first_release);
  return {{"default", {"DeepSeek-V4's chat encoding", setting + dsml_macros + deepseek_v4_template}}};
}

Sources read_sources(const path& folder, const path& file) {
  if (!file.empty()) return {{"default", {file.string(), read_text_file(file)}}};
  Sources sources = read_template_files(folder);
  if (sources.empty()) sources = read_config_templates(folder / "tokenizer_config.json");
  if (sources.empty()) sources = built_in_templates(folder / "config.json");
  return sources;
}

jinja::Block parse(const Source& source) {
  try {
    return jinja::parse(source.text);
  } catch (const TemplateError& error) {
    jinja::fail("{}, {}", source.origin, error.what());
  }
}

Value to_scalar(const ordered_json& scalar) {
  if (scalar.is_string()) return Value(valid_utf8(scalar.get_ref<const std::string&>()));
  if (scalar.is_boolean()) return Value(scalar.get<bool>());
  if (!scalar.is_number()) return {};
  constexpr std::uint64_t highest = std::numeric_limits<std::int64_t>::max();
  const bool is_too_high = scalar.is_number_unsigned() && scalar.get<std::uint64_t>() > highest;
  if (scalar.is_number_float() || is_too_high) return Value(scalar.get<double>());
  return Value(scalar.get<std::int64_t>());
}

Value to_value(const ordered_json& node, int depth) {
  if (!node.is_structured()) return to_scalar(node);
  jinja::check_depth(depth, jinja::max_nesting);
  if (node.is_array()) {
    jinja::check_items(node.size());
    jinja::List items;
    for (const ordered_json& item : node) items.push_back(to_value(item, depth + 1));
    return Value(std::move(items));
  }
  jinja::Dict entries;
  for (const auto& [key, item] : node.items()) {
    entries.emplace_back(Value(valid_utf8(key)), to_value(item, depth + 1));
  }
  return Value(std::move(entries));
}

jinja::Dict to_variables(const ordered_json& variables) {
  try {
    return to_value(variables, 1).entries();
  } catch (const TemplateError& error) {
    jinja::fail("the chat template's input: {}", error.what());
  }
}

// The variables that transformers defines whether or not its caller does.
jinja::Dict read_default_variables(const path& folder) {
  jinja::Dict defaults{
      {Value("add_generation_prompt"), Value(false)},
      {Value("documents"), Value()},
      {Value("tools"), Value()},
  };
  for (const auto& [name, spelling] : read_named_tokens(folder)) {
    defaults.emplace_back(Value(name), Value(spelling));
  }
  return defaults;
}

}  // namespace

struct ChatTemplate::Parts {
  std::string render(jinja::Dict values) const {
    for (const auto& entry : defaults) {
      if (jinja::find_entry(values, entry.first) == nullptr) values.push_back(entry);
    }
    const bool has_tools = !jinja::find_entry(values, "tools")->is(jinja::Type::none);
    return jinja::interpret(has_tools && tool_program ? *tool_program : program, std::move(values));
  }

  void run_trials() {
    const Render trial = [&](jinja::Dict values) { return render(std::move(values)); };
    part_separator = find_part_separator(trial);
    call_style = find_call_style(trial);
    has_one_system_message = takes_one_system_message(trial);
    wants_descriptions = needs_tool_descriptions(trial);
    if (shows_tools(trial)) return;
    const bool is_deepseek = mentions(deepseek_v3_markers.call_open);
    const char* preamble = is_deepseek ? deepseek_v3_tool_preamble : qwen_tool_preamble;
    tool_preamble = jinja::parse(preamble);
    has_system_role = shows_system_text(trial);
    if (!is_deepseek) source += preamble;
  }

  Value adapt(const Value& messages, const Value* tools) const {
    Value restyled =
        restyle_calls(has_one_system_message ? with_one_system_message(messages) : messages, call_style);
    if (!tool_preamble || tools == nullptr || !tools->is_true()) return restyled;
    const Value has_fences(mentions(deepseek_v3_markers.fence_open));
    const std::string text =
        jinja::interpret(*tool_preamble, {{Value("tools"), *tools}, {Value("has_fences"), has_fences}});
    return has_system_role ? with_system_text(restyled, text) : with_opening_text(restyled, text);
  }

  bool mentions(std::string_view text) const { return source.find(text) != std::string::npos; }

  jinja::Block program;
  std::optional<jinja::Block> tool_program;
  std::optional<jinja::Block> tool_preamble;  // For a template that ignores the tools.
  jinja::Dict defaults;
  std::string source;  // Of both programs, and of a preamble that brings markers of its own.
  CallStyle call_style;
  std::optional<std::string> part_separator;
  bool has_system_role = true;
  bool has_one_system_message = false;
  bool wants_descriptions = false;
};

ChatTemplate::ChatTemplate(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

std::optional<ChatTemplate> ChatTemplate::load(const path& folder, const path& file) {
  Sources sources = read_sources(folder, file);
  if (sources.empty()) return std::nullopt;
  auto parts = std::make_shared<Parts>();
  parts->program = parse(sources.at("default"));
  if (sources.contains("tool_use")) parts->tool_program = parse(sources.at("tool_use"));
  parts->source = sources["default"].text + sources["tool_use"].text;
  parts->defaults = read_default_variables(folder);
  parts->run_trials();
  return ChatTemplate(std::move(parts));
}

std::string ChatTemplate::render(const ordered_json& variables) const {
  jinja::Dict values = to_variables(variables);
  if (const Value* messages = jinja::find_entry(values, "messages")) {
    jinja::set_entry(values, Value("messages"), parts_->adapt(*messages, jinja::find_entry(values, "tools")));
  }
  if (const Value* tools = parts_->wants_descriptions ? jinja::find_entry(values, "tools") : nullptr) {
    jinja::set_entry(values, Value("tools"), with_descriptions(*tools));
  }
  return parts_->render(std::move(values));
}

bool ChatTemplate::mentions(std::string_view text) const {
  return parts_->mentions(text);
}

bool ChatTemplate::teaches_calls() const {
  return parts_->tool_preamble && !mentions(deepseek_v3_markers.call_open);
}

const std::optional<std::string>& ChatTemplate::part_separator() const {
  return parts_->part_separator;
}

}  // namespace baton::model
