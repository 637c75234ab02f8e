#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>

#include "actors/cli/import/tables.hpp"

namespace baton::sglang {
namespace {

struct Spelling {
  std::string_view theirs;  // Patterns.
  std::string_view ours;
};

constexpr const char* relative_note = "Relative to this file.";

// An empty `ours` stands for SGLang's default.
void set_choice(Table& table, const std::string& key, const std::vector<Setting*>& settings,
                std::initializer_list<Spelling> choices) {
  for (Setting* setting : settings) {
    const auto fits = [&](const Spelling& choice) { return matches(setting->text(), choice.theirs); };
    const Spelling* choice = std::ranges::find_if(choices, fits);
    if (choice == choices.end()) {
      setting->remark = "model." + key + " has no such choice.";
    } else if (!choice->ours.empty()) {
      table.set(key, std::string(choice->ours), *setting);
    }
  }
}

std::string last_part(const std::string& path) {
  const std::vector<std::string> parts = split(path, "/");
  return parts.empty() ? path : parts.back();
}

Setting& take_model(Process& server) {
  if (Setting* model = server.take("--model-path")) return *model;
  const bool has_file = server.find("--config") != nullptr;
  server.place.fail(std::string("this command has no --model-path") +
                    (has_file ? "; the file of --config is not read, so write its options as flags" : ""));
}

void set_path(Table& table, Process& server, const Setting& first) {
  Setting& model = take_model(server);
  if (last_part(model.text()) != last_part(first.text())) {
    model.fail("names " + quoted_excerpt(model.text()) + ", but " + first.place.text() + " serves " +
               quoted_excerpt(first.text()) + "; a cluster has one model");
  }
  const std::string path = model_path(server, model.text());
  table.set("path", path, model, path.starts_with('.') ? relative_note : "");
  Setting* tokenizer = server.take("--tokenizer-path");
  if (tokenizer != nullptr && tokenizer->values != model.values) {
    tokenizer->remark = "baton reads the tokenizer in the model's folder.";
  }
}

// A request had to fit each of the servers.
void set_context_length(Table& table, std::vector<Setting*> lengths) {
  std::ranges::stable_sort(lengths, {}, [](const Setting* length) { return length->whole(); });
  for (Setting* length : lengths) table.set("context_length", length->whole(), *length);
}

void set_chat_template(Table& table, Process& process) {
  Setting* setting = process.take("--chat-template");
  if (setting == nullptr) return;
  if (!matches(setting->text(), "*.jinja *.jinja2 *.j2")) {
    setting->remark = "model.chat_template takes only a Jinja file. The model's own template is used.";
    return;
  }
  const std::string path = process.host_path(setting->text());
  table.set("chat_template", path, *setting, matches(path, "[/~]*") ? "" : relative_note);
}

// By its path, its served name or its parsers.
bool is_deepseek_v4(std::vector<Process>& processes) {
  for (Process& process : processes) {
    for (const char* flag :
         {"--model-path", "--served-model-name", "--tool-call-parser", "--reasoning-parser"}) {
      const Setting* setting = process.find(flag);
      if (setting != nullptr &&
          matches(lower_case(setting->word()), "*deepseek?v4* *deepseekv4* *dsv4* *ds[-_]v4*"))
        return true;
    }
  }
  return false;
}

void set_kv_dtype(Table& table, std::vector<Process>& processes) {
  const std::vector<Setting*> dtypes = take_all(processes, "--kv-cache-dtype");
  set_choice(table, "kv_dtype", dtypes,
             {{"auto", ""}, {"bf16 bfloat16", "bf16"}, {"fp8_e4m3 fp8_e5m2", "fp8"}});
  for (Setting* dtype : dtypes) {
    if (dtype->text() == "fp8_e5m2") dtype->remark = R"(The nearest is kv_dtype = "fp8", which is e4m3.)";
  }
  if (is_deepseek_v4(processes))
    table.add("kv_dtype", std::string("fp8"), "SGLang's default for DeepSeek-V4.");
  // SGLang's KV cache has the type of --dtype, unless another flag says otherwise.
  for (Setting* dtype : take_all(processes, "--dtype")) {
    if (is_one_of(dtype->word(), {"float", "float32"}))
      table.add("kv_dtype", std::string("f32"), "As --dtype made it.");
    dtype->is_taken = is_one_of(dtype->word(), {"auto", "bfloat16"});
  }
}

void set_index_dtype(Table& table, std::vector<Process>& processes) {
  for (Setting* is_wide : take_all(processes, "SGLANG_DSV4_BF16_INDEX_K")) {
    table.set("index_dtype", std::string(is_wide->is_true() ? "bf16" : "fp8"), *is_wide);
  }
  for (Setting* flag : take_all(processes, "--enable-deepseek-v4-fp4-indexer")) {
    flag->remark = R"(The nearest is index_dtype = "fp8".)";
  }
  if (is_deepseek_v4(processes))
    table.add("index_dtype", std::string("fp8"), "SGLang's default for DeepSeek-V4.");
}

void set_parsers(Table& table, std::vector<Process>& processes) {
  const std::vector<Setting*> tools = take_all(processes, "--tool-call-parser");
  set_choice(table, "tool_call_parser", tools,
             {{"auto", "auto"},
              {"qwen qwen25 hermes", "qwen"},
              {"qwen3_coder step3p5 step5 nanbeige", "qwen3_coder"},
              {"glm glm45 glm47", "glm"},
              {"llama3 llama", "llama3"},
              {"deepseekv3 deepseek", "deepseekv3"},
              {"deepseekv31", "deepseekv31"},
              {"deepseekv32", "deepseekv32"},
              {"deepseekv4", "deepseekv4"},
              {"gemma4", "gemma4"},
              {"gpt-oss", "gpt-oss"}});
  if (tools.empty())
    table.add("tool_call_parser", std::string("none"), "As in SGLang, calls stay in the content.");
  const std::vector<Setting*> reasoning = take_all(processes, "--reasoning-parser");
  set_choice(table, "reasoning_parser", reasoning,
             {{"auto", "auto"},
              {"deepseek[-_]r1 deepseek-v3 deepseek-v4 qwen3 qwen3[-_]thinking glm45", "think"},
              {"gemma4", "gemma4"},
              {"gpt-oss", "gpt-oss"}});
  if (reasoning.empty()) {
    table.add("reasoning_parser", std::string("none"), "As in SGLang, reasoning stays in the content.");
  }
}

nlohmann::ordered_json object_of(const Setting& setting) {
  auto object = nlohmann::ordered_json::parse(setting.text(), nullptr, false);
  if (!object.is_object()) setting.fail("is not a JSON object");
  return object;
}

// SGLang's encoder for DeepSeek-V4 also takes two of them from its environment.
void set_template_arguments(Table& table, Process& server, bool is_v4) {
  auto arguments = nlohmann::ordered_json::object();
  Setting* origin = nullptr;
  if (Setting* thinks = is_v4 ? server.take("SGLANG_DEFAULT_THINKING") : nullptr) {
    arguments["thinking"] = thinks->is_true();
    origin = thinks;
  }
  if (Setting* effort = is_v4 ? server.take("SGLANG_DSV4_REASONING_EFFORT") : nullptr) {
    if (!effort->text().empty()) arguments["reasoning_effort"] = effort->text();
    origin = effort;
  }
  if (Setting* flag = server.take("--default-chat-template-kwargs")) {
    arguments.update(object_of(*flag));
    origin = flag;
  }
  if (!arguments.empty()) table.set("chat_template_kwargs", arguments.dump(), *origin);
}

// Throws if the servers differ: to only list that and go on would serve a different model than SGLang did.
void set_config_overrides(Table& table, std::span<Process> servers) {
  std::optional<nlohmann::json> first;
  for (Process& server : servers) {
    Setting* flag = server.take("--json-model-override-args");
    const auto overrides = flag == nullptr ? nlohmann::ordered_json::object() : object_of(*flag);
    if (first) {
      if (*first == nlohmann::json(overrides)) continue;
      server.place.fail("this command's --json-model-override-args differs from that of " +
                        servers.front().place.text() + "; a cluster has one model");
    }
    first = overrides;
    if (flag != nullptr && !overrides.empty()) table.set("config_overrides", overrides.dump(), *flag);
  }
}

}  // namespace

std::string model_path(const Process& server, const std::string& written) {
  if (matches(written, "[/~.]* */ */*/*") || !matches(written, "*/*")) return server.host_path(written);
  const Word path = server.surroundings.on_host(written);
  std::error_code unreadable;
  return std::filesystem::is_directory(path, unreadable) ? path : written;
}

Table model_table(std::vector<Process>& processes) {
  Table table("model");
  const std::span servers = std::span(processes).subspan(processes.front().role == Role::router ? 1 : 0);
  const Setting& model = take_model(servers.front());
  for (Process& server : servers) set_path(table, server, model);
  for (Setting* revision : take_all(processes, "--revision"))
    table.set("revision", revision->text(), *revision);
  for (Setting* name : take_all(processes, "--served-model-name")) table.set("name", name->text(), *name);
  if (model_path(servers.front(), model.text()) != model.text()) {
    table.add("name", model.text(), "The path in the command, which clients know it by.");
  }
  set_context_length(table, take_all(processes, "--context-length"));
  set_kv_dtype(table, processes);
  set_index_dtype(table, processes);
  set_choice(table, "load_format", take_all(processes, "--load-format"),
             {{"auto safetensors", ""}, {"dummy", "dummy"}});
  for (Process& process : processes) set_chat_template(table, process);
  set_parsers(table, processes);
  set_choice(table, "sampling_defaults", take_all(processes, "--sampling-defaults"),
             {{"model", "model"}, {"openai", "openai"}});
  for (Process& server : servers) set_template_arguments(table, server, is_deepseek_v4(processes));
  for (Setting* preferred : take_all(processes, "--preferred-sampling-params"))
    table.set("preferred_sampling_params", object_of(*preferred).dump(), *preferred);
  set_config_overrides(table, servers);
  return table;
}

}  // namespace baton::sglang
