#include <fnmatch.h>

#include <algorithm>

#include "actors/import/tables.hpp"

namespace baton::sglang {
namespace {

struct Choice {
  std::string_view theirs;  // Patterns.
  std::string_view ours;
};

constexpr const char* relative_note = "Relative to this file.";

// An empty `ours` stands for SGLang's default.
void set_choice(Table& table, const std::string& key, const std::vector<Setting*>& settings,
                std::initializer_list<Choice> choices) {
  for (Setting* setting : settings) {
    const auto fits = [&](const Choice& choice) { return matches(setting->text(), choice.theirs); };
    const Choice* choice = std::ranges::find_if(choices, fits);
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
    model.fail("names " + config::quote(model.text()) + ", but " + first.place.text() + " serves " +
               config::quote(first.text()) + "; a cluster has one model");
  }
  const std::string path = server.host_path(model.text());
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

void set_formats(Table& table, std::vector<Process>& processes, const std::string& model) {
  set_choice(table, "kv_dtype", take_all(processes, "--kv-cache-dtype"),
             {{"auto", ""}, {"bf16 bfloat16", "bf16"}, {"fp8_e4m3 fp8_e5m2", "fp8"}});
  if (fnmatch("*deepseek?v4*", model.c_str(), FNM_CASEFOLD) == 0) {
    table.add("kv_dtype", std::string("fp8"), "SGLang's default for DeepSeek-V4.");
  }
  set_choice(table, "load_format", take_all(processes, "--load-format"),
             {{"auto safetensors", ""}, {"dummy", "dummy"}});
}

void set_parsers(Table& table, std::vector<Process>& processes) {
  set_choice(table, "tool_call_parser", take_all(processes, "--tool-call-parser"),
             {{"auto", "auto"},
              {"qwen qwen25 hermes", "qwen"},
              {"llama3 llama", "llama3"},
              {"deepseekv3 deepseek", "deepseekv3"},
              {"deepseekv31", "deepseekv31"},
              {"deepseekv4", "deepseekv4"}});
  const std::vector<Setting*> reasoning = take_all(processes, "--reasoning-parser");
  set_choice(table, "reasoning_parser", reasoning,
             {{"auto", "auto"}, {"deepseek[-_]r1 deepseek-v3 deepseek-v4 qwen3 qwen3[-_]thinking", "think"}});
  if (reasoning.empty()) {
    table.add("reasoning_parser", std::string("none"), "As in SGLang, reasoning stays in the content.");
  }
}

}  // namespace

Table model_table(std::vector<Process>& processes) {
  Table table("model");
  const std::span servers = std::span(processes).subspan(processes.front().role == Role::router ? 1 : 0);
  const Setting& model = take_model(servers.front());
  for (Process& server : servers) set_path(table, server, model);
  for (Setting* name : take_all(processes, "--served-model-name")) table.set("name", name->text(), *name);
  if (servers.front().host_path(model.text()) != model.text()) {
    table.add("name", model.text(), "The path in the container, which clients know it by.");
  }
  set_context_length(table, take_all(processes, "--context-length"));
  set_formats(table, processes, model.text());
  for (Process& process : processes) set_chat_template(table, process);
  set_parsers(table, processes);
  set_choice(table, "sampling_defaults", take_all(processes, "--sampling-defaults"),
             {{"model", "model"}, {"openai", "openai"}});
  return table;
}

}  // namespace baton::sglang
