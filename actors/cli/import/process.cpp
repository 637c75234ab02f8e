#include "actors/cli/import/process.hpp"

#include <algorithm>
#include <stdexcept>

#include "actors/cli/import/flag_names.hpp"

namespace baton::sglang {
namespace {

constexpr std::string_view router_prefix = "--router-";

bool is_flag(const Word& word) {
  return word.starts_with("--") && word.size() > 2;
}

FlagName name_of(const std::string& written, const Launch& launch) {
  if (launch.program == Program::router) return router_flag(written, launch.place);
  if (launch.program == Program::server_with_router && written.starts_with(router_prefix)) {
    return router_flag("--" + written.substr(router_prefix.size()), launch.place);
  }
  return server_flag(written, launch.place);
}

bool takes(Arity arity, const Setting& flag, const Word& next) {
  if (is_flag(next) || arity == Arity::none) return false;
  if (arity == Arity::one) return flag.values.empty();
  if (!is_unknown(next)) return true;
  // A word such as $MORE_FLAGS can only be a flag's first value, and never the value of what looks like a
  // switch.
  return flag.values.empty() && !matches(flag.name, "--enable-* --disable-* --trust-*");
}

Setting take_flag(std::span<const Word>& rest, const Launch& launch) {
  const Word& word = rest.front();
  rest = rest.subspan(1);
  const std::size_t equals = word.find('=');
  const std::string written = word.substr(0, equals);
  const FlagName flag = name_of(written, launch);
  Setting setting{.name = flag.name, .written = written, .place = launch.place};
  if (equals != word.npos) {
    if (flag.arity == Arity::none) setting.fail("takes no value");
    setting.values.push_back(word.substr(equals + 1));
  }
  for (; !rest.empty() && takes(flag.arity, setting, rest.front()); rest = rest.subspan(1)) {
    setting.values.push_back(rest.front());
  }
  return setting;
}

void refuse_long_dashes(const Launch& launch) {
  for (const Word& word : launch.arguments) {
    if (!word.starts_with("–") && !word.starts_with("—")) continue;
    launch.place.fail(quoted_excerpt(word.substr(0, word.find('='))) +
                      " starts with a long dash; write two hyphens");
  }
}

std::vector<Setting> flags_of(const Launch& launch) {
  refuse_long_dashes(launch);
  std::vector<Setting> flags;
  for (std::span<const Word> rest = launch.arguments; !rest.empty();) {
    if (is_flag(rest.front())) {
      flags.push_back(take_flag(rest, launch));
      continue;
    }
    const Word& word = rest.front();
    rest = rest.subspan(1);
    if (flags.empty() && launch.program == Program::server) {  // As in `sglang serve MODEL`.
      flags.push_back({.name = "--model-path", .written = "serve", .values = {word}, .place = launch.place});
    } else {
      // The stray word may be a mistyped key, as in `--api-key= KEY` or `-api-key KEY`.
      const bool hides = !flags.empty() &&
                         (is_secret_name(flags.back().name) || is_secret_name(flags.back().written)) &&
                         !is_unknown(word);
      const Word written = hides ? "a word after a key" : word;
      flags.push_back({.kind = Setting::Kind::stray, .written = written, .place = launch.place});
    }
  }
  return flags;
}

Role role_of(Process& server) {
  const Setting* mode = server.take("--disaggregation-mode");
  const std::string name = mode != nullptr ? mode->text() : "null";
  if (name == "prefill") return Role::prefill;
  if (name == "decode") return Role::decode;
  if (name != "null") mode->fail("must be prefill, decode or null, not " + quoted_excerpt(name));
  return Role::mixed;
}

// The values that the launch has for settings that are written so.
Words keys_of(const Launch& launch, const Setting& like) {
  if (like.kind == Setting::Kind::variable) return {launch.surroundings.environment.value_of(like.name)};
  Words keys;
  for (const Setting& flag : flags_of(launch)) {
    if (flag.written == like.written && !flag.values.empty()) keys.push_back(flag.values.front());
  }
  return keys;
}

// A key that the script falls back on, as in ${KEY:-dev} or `[ -n "$K" ] || K=dev`, is a placeholder which
// anyone could guess. It is detected because its value changes once the script's inputs are given, and it is
// replaced by an unknown.
Word without_placeholder(const Setting& setting, const Launch& launch) {
  const Word& key = setting.values.front();
  if (key.empty() || has_unknown(key) || !launch.with_inputs) return key;
  Word input = unknown("...");
  for (const Launch& other : *launch.with_inputs) {
    if (other.place != launch.place) continue;
    for (const Word& given : keys_of(other, setting)) {
      if (given == key) return key;
      if (has_unknown(given)) input = given;
    }
  }
  return input;
}

Process process_of(const Launch& launch) {
  Process process{.place = launch.place,
                  .condition = launch.condition,
                  .settings = flags_of(launch),
                  .surroundings = launch.surroundings};
  const Variables& environment = launch.surroundings.environment;
  for (const auto& [name, variable] : environment.all()) {
    if (variable.is_array || variable.values.empty() || name == lower_case(name)) continue;
    // A variable that the script expands is the script's own, unless a library reads it too.
    const bool is_spent = environment.was_used(name) && !matches(name, "SGL* HF_* NCCL_* UCX_* CUDA_*");
    process.settings.push_back(
        {Setting::Kind::variable, name, name, variable.values, launch.place, is_spent});
  }
  for (Setting& setting : process.settings) {
    const bool is_key = is_one_of(setting.name, {"--api-key", "--admin-api-key", "SGLANG_ADMIN_API_KEY"});
    if (is_key && !setting.values.empty()) setting.values.front() = without_placeholder(setting, launch);
  }
  process.role = launch.program == Program::router ? Role::router : role_of(process);
  return process;
}

// One command can start both. The address is then the router's.
Process take_router(Process& server) {
  Process router{.role = Role::router, .place = server.place, .surroundings = server.surroundings};
  const auto is_for_router = [](const Setting& setting) {
    return setting.written.starts_with(router_prefix) || is_one_of(setting.name, {"--host", "--port"});
  };
  router.settings.push_back({.name = "--host", .values = {"127.0.0.1"}, .is_taken = true});
  std::ranges::copy_if(server.settings, std::back_inserter(router.settings), is_for_router);
  std::erase_if(server.settings, is_for_router);
  return router;
}

void refuse_many_hosts(Process& server) {
  const Setting* hosts = server.take("--nnodes");
  server.take("--node-rank");
  if (hosts == nullptr || (!has_unknown(hosts->word()) && hosts->whole() <= 1)) return;
  hosts->fail("is " + excerpt(hosts->word()) + ", so this " + to_string(server.role) +
              (has_unknown(hosts->word()) ? " server may span" : " server spans") +
              " hosts, and a group of baton's runs on one host; write the command for one host, "
              "with a --tp-size of at most 8, or several such commands");
}

}  // namespace

void check_roles(const std::vector<Process>& processes) {
  const auto count = [&](Role role) { return std::ranges::count(processes, role, &Process::role); };
  if (count(Role::router) > 1) {
    processes[1].place.fail("this is a second router, after " + processes[0].place.text() +
                            "; import one cluster at a time");
  }
  if (count(Role::mixed) > 0 || (count(Role::prefill) > 0 && count(Role::decode) > 0)) return;
  if (count(Role::prefill) + count(Role::decode) == 0) {
    throw std::runtime_error(
        "no command starts an SGLang server; expected `python -m sglang.launch_server` or `sglang serve`");
  }
  const Role missing = count(Role::prefill) == 0 ? Role::prefill : Role::decode;
  throw std::runtime_error("no command has --disaggregation-mode " + to_string(missing) +
                           "; give those of the prefill and the decode servers together");
}

std::string to_string(Role role) {
  if (role == Role::router) return "router";
  if (role == Role::prefill) return "prefill";
  return role == Role::decode ? "decode" : "mixed";
}

Setting* Process::find(std::string_view name) {
  const auto last = std::ranges::find(settings.rbegin(), settings.rend(), name, &Setting::name);
  return last == settings.rend() ? nullptr : &*last;
}

Setting* Process::take(std::string_view name) {
  Setting* last = find(name);
  for (Setting& setting : settings) {
    if (setting.name != name) continue;
    if (&setting != last && !setting.is_taken)
      setting.remark = "The command has it again, and the last counts.";
    setting.is_taken = true;
  }
  return last;
}

std::int64_t Process::take_whole(std::string_view name, std::int64_t fallback) {
  const Setting* setting = take(name);
  return setting != nullptr ? setting->whole() : fallback;
}

std::string Process::host_path(const std::string& path) const {
  const Setting volume{
      .written = "the volume of " + path, .values = {surroundings.on_host(path)}, .place = place};
  return volume.text();
}

std::vector<Process> processes_of(const std::vector<Launch>& launches) {
  std::vector<Process> processes;
  for (const Launch& launch : launches) {
    Process process = process_of(launch);
    refuse_many_hosts(process);
    if (launch.program == Program::server_with_router) processes.push_back(take_router(process));
    processes.push_back(std::move(process));
  }
  std::ranges::stable_sort(processes, {}, &Process::role);
  check_roles(processes);
  return processes;
}

std::vector<Setting*> take_all(std::vector<Process>& processes, std::string_view name) {
  std::vector<Setting*> settings;
  for (Process& process : processes) {
    if (Setting* setting = process.take(name)) settings.push_back(setting);
  }
  return settings;
}

}  // namespace baton::sglang
