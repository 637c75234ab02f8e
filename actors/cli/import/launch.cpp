#include "actors/cli/import/launch.hpp"

#include <algorithm>
#include <filesystem>

#include "actors/cli/import/remote.hpp"

namespace baton::sglang {
namespace {

struct Start {
  Program program;
  std::size_t length;  // In words.
};

std::optional<Program> module_named(std::string name) {
  if (name.find("sglang") == name.npos) return std::nullopt;
  std::ranges::replace(name, '/', '.');
  if (matches(name, "sglang.launch_server *sglang.launch_server.py")) return Program::server;
  if (matches(name, "sglang_router.launch_router *sglang_router.launch_router.py")) return Program::router;
  if (matches(name, "sglang.srt.disaggregation.*_lb"))
    return Program::router;  // The routers of old versions.
  if (matches(name, "sglang_router.launch_server *sglang_router.launch_server.py"))
    return Program::server_with_router;
  return std::nullopt;
}

std::optional<Start> start_of(std::span<const Word> words) {
  const Word& first = words.front();
  if (is_assignment(first)) return std::nullopt;
  if (const auto program = module_named(first.starts_with("-m") ? first.substr(2) : first))
    return Start{*program, 1};
  if (words.size() == 1) return std::nullopt;
  const std::string name = program_name(first);
  const Word& next = words[1];
  if (is_one_of(name, {"sglang", "sglang.cli.main"}) && next == "serve") return Start{Program::server, 2};
  if (!is_one_of(name, {"smg", "amg", "sglang-router", "sgl-model-gateway"})) return std::nullopt;
  if (next == "launch") return Start{Program::router, 2};
  if (next == "server") return Start{Program::server_with_router, 2};
  if (next.starts_with("--")) return Start{Program::router, 1};
  return std::nullopt;
}

std::string without_last_slash(const std::string& path) {
  return path.ends_with('/') ? path.substr(0, path.size() - 1) : path;
}

Word path_from(const Word& folder, std::string_view path) {
  if (folder.empty() || path.starts_with('/') || path.starts_with('~') ||
      is_unknown(path.substr(0, path.find('/'))))
    return Word(path);
  skip(path, "./");
  Word joined = folder + "/" + Word(path);
  if (joined.starts_with('/')) joined = std::filesystem::path(joined).lexically_normal().string();
  return joined == "/" ? joined : without_last_slash(joined);
}

void add_mount(Surroundings& inside, const Word& value, const Surroundings& outside) {
  const Words parts = split(value, ":");
  // Or else it is a named volume.
  const bool is_folder = parts.size() > 1 && (matches(parts[0], "[/.~]*") || has_unknown(parts[0]));
  if (is_folder)
    inside.mounts[without_last_slash(parts[1])] = without_last_slash(outside.in_folder(parts[0]));
}

// As in type=bind,source=/data,target=/models.
void add_described_mount(Surroundings& inside, const Word& value, const Surroundings& outside) {
  Word source;
  Word target;
  for (const Word& part : split(value, ",")) {
    if (matches(part, "source=* src=*")) source = part.substr(part.find('=') + 1);
    if (matches(part, "target=* dst=* destination=*")) target = part.substr(part.find('=') + 1);
  }
  add_mount(inside, source + ":" + target, outside);
}

void add_port(Surroundings& inside, const Word& value) {
  const Word ports = value.substr(0, value.find('/'));
  const std::size_t colon = ports.rfind(':');
  if (colon != ports.npos) inside.ports[ports.substr(colon + 1)] = ports.substr(0, colon);
}

void add_gpus(Surroundings& inside, const Word& value) {
  const std::size_t start = value.find("device=");
  if (start == value.npos) return;
  const Word list = value.substr(value.find('=', start) + 1);
  inside.gpus = list.substr(0, list.find('"'));
}

// `-e NAME` passes a variable on from outside.
void add_variable(Surroundings& inside, const Word& value, const Variables& outside) {
  if (!inside.environment.assign(value) && outside.use(value) != nullptr) {
    inside.environment.set(value, outside.value_of(value));
  }
}

// The name and the value of the option at words[index]: "--name=value", "-nvalue", or an option whose value
// is the next word.
std::pair<Word, Word> option_at(std::span<const Word> words, std::size_t index) {
  const Word& word = words[index];
  const std::size_t end = word.starts_with("--") ? word.find('=') : 2;
  if (end < word.size()) return {word.substr(0, end), word.substr(word[end] == '=' ? end + 1 : end)};
  return {word, index + 1 < words.size() ? words[index + 1] : Word()};
}

Word docker_host(std::span<const Word> words, const Surroundings& outside) {
  Word url =
      outside.environment.use("DOCKER_HOST") != nullptr ? outside.environment.value_of("DOCKER_HOST") : "";
  if (words.size() > 1 && matches(words[1], "-H* --host*")) url = option_at(words, 1).second;
  const Word host = url.starts_with("unix:") ? "" : address_of(url).host;
  return is_own_address(host) ? outside.host : host;
}

// `docker exec NAME` runs in what `docker run --name NAME` has set up.
Surroundings container_at_start(std::span<const Word> words, const Surroundings& outside,
                                const Containers& containers) {
  const Word host = docker_host(words, outside);
  for (auto word = std::ranges::find(words, "exec"); word != words.end(); ++word) {
    if (const auto found = containers.find({host, *word}); found != containers.end()) return found->second;
  }
  Surroundings inside{.host = host, .prompt_host = outside.prompt_host, .is_container = true};
  const auto names_file = [](const Word& word) { return word.starts_with("--env-file"); };
  // `outside` has the file's variables, if it was given too.
  if (std::ranges::any_of(words, names_file)) inside.environment = outside.environment;
  return inside;
}

Surroundings container_of(std::span<const Word> words, const Surroundings& outside, Containers& containers) {
  Surroundings inside = container_at_start(words, outside, containers);
  Word name;
  for (std::size_t index = 0; index < words.size(); ++index) {
    const auto [option, value] = option_at(words, index);
    if (is_one_of(option, {"-e", "--env"})) add_variable(inside, value, outside.environment);
    if (is_one_of(option, {"-v", "--volume"})) add_mount(inside, value, outside);
    if (is_one_of(option, {"-w", "--workdir"}) && value.starts_with('/')) inside.enter(value);
    if (option == "--env-file") inside.variable_files.push_back(value);
    if (option == "--mount") add_described_mount(inside, value, outside);
    if (is_one_of(option, {"-p", "--publish"})) add_port(inside, value);
    if (option == "--gpus") add_gpus(inside, value);
    if (is_one_of(option, {"--name", "--network-alias", "--ip"})) inside.container_names.push_back(value);
    if (option == "--name") name = value;
  }
  if (!name.empty()) containers[{inside.host, name}] = inside;
  return inside;
}

}  // namespace

void Surroundings::apply(std::span<const Word> wrappers, Containers& containers) {
  bool has_docker = false;
  for (std::size_t index = 0; index < wrappers.size(); ++index) {
    if (!has_docker && is_one_of(program_name(wrappers[index]), {"docker", "podman", "nerdctl"})) {
      *this = container_of(wrappers.subspan(index), *this, containers);
      has_docker = true;
    }
    // Apptainer's and Slurm's containers keep the variables, the ports and the GPUs.
    const auto [option, value] = option_at(wrappers, index);
    if (is_one_of(option, {"-B", "--bind", "--container-mounts"})) {
      for (const Word& mount : split(value, ",")) add_mount(*this, mount, *this);
    }
    const bool is_envs = option == "-C" && index > 0 && wrappers[index - 1] == "env";
    if (is_envs || is_one_of(option, {"--chdir", "--working-directory", "--container-workdir", "--pwd"}))
      enter(value);
    const bool unsets = index > 1 && wrappers[index - 1] == "-u" && wrappers[index - 2] == "env";
    if (unsets) environment.unset(wrappers[index]);
    environment.assign(wrappers[index]);
  }
}

void Surroundings::enter(const Word& path) {
  folder = path.empty() ? path : path_from(folder.empty() ? "." : folder, path);
  environment.unset("PWD");
  if (!matches(folder, "[/~]*")) return;
  environment.set("PWD", folder);
  environment.use("PWD");  // It is the shell's own, and no setting of SGLang's.
}

Word Surroundings::in_folder(const Word& path) const {
  return has_unknown(folder) || path.empty() ? path : path_from(folder, path);
}

Word Surroundings::on_host(const Word& path) const {
  Word whole = in_folder(path);
  // The deepest mount comes last.
  for (auto mount = mounts.rbegin(); mount != mounts.rend(); ++mount) {
    const auto& [inside, outside] = *mount;
    if (whole == inside || whole.starts_with(inside + "/")) return outside + whole.substr(inside.size());
  }
  return whole;
}

Word Launch::value_of(std::string_view flag) const {
  Word last;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    if (arguments[index].starts_with(flag) && option_at(arguments, index).first == flag) {
      last = option_at(arguments, index).second;
    }
  }
  return last;
}

Word Launch::role() const {
  return program == Program::router ? "router" : value_of("--disaggregation-mode");
}

bool starts_launch(std::span<const Word> words) {
  return start_of(words).has_value();
}

Launch launch_of(std::span<const Word> words) {
  const Start start = *start_of(words);
  const std::span arguments = words.subspan(start.length);
  return {start.program, {arguments.begin(), arguments.end()}};
}

std::string program_name(const Word& word) {
  if (is_assignment(word)) return {};
  const std::string name = file_name(word);
  return name.substr(0, name.find(':'));
}

}  // namespace baton::sglang
