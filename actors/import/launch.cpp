#include "actors/import/launch.hpp"

#include <algorithm>

namespace baton::sglang {
namespace {

struct Start {
  Program program;
  std::size_t length;  // In words.
};

std::optional<Program> module_named(std::string name) {
  std::ranges::replace(name, '/', '.');
  if (matches(name, "sglang.launch_server *sglang.launch_server.py")) return Program::server;
  if (matches(name, "sglang_router.launch_router *sglang_router.launch_router.py")) return Program::router;
  if (matches(name, "sglang.srt.disaggregation.*_lb"))
    return Program::router;  // The routers of old versions.
  if (matches(name, "sglang_router.launch_server *sglang_router.launch_server.py"))
    return Program::server_with_router;
  return std::nullopt;
}

std::optional<Start> start_at(const Words& words, std::size_t index) {
  const std::string& text = words[index].text;
  if (const auto program = module_named(text.starts_with("-m") ? text.substr(2) : text))
    return Start{*program, 1};
  if (index + 1 == words.size() || (index > 0 && words[index - 1].text == "--name")) return std::nullopt;
  const std::string name = program_name(words[index]);
  const std::string& next = words[index + 1].text;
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

void add_mount(Surroundings& inside, const Word& value) {
  const std::vector<std::string> parts = split(value.text, ":");
  const bool is_folder = parts.size() > 1 && matches(parts[0], "[/.~$`%]*");  // Or else a named volume.
  if (is_folder) inside.mounts[without_last_slash(parts[1])] = value.piece(without_last_slash(parts[0]));
}

// As in type=bind,source=/data,target=/models.
void add_described_mount(Surroundings& inside, const Word& value) {
  std::string source;
  std::string target;
  for (const std::string& part : split(value.text, ",")) {
    if (matches(part, "source=* src=*")) source = part.substr(part.find('=') + 1);
    if (matches(part, "target=* dst=* destination=*")) target = part.substr(part.find('=') + 1);
  }
  add_mount(inside, {source + ":" + target, value.unknown});
}

void add_port(Surroundings& inside, const Word& value) {
  const std::string ports = value.text.substr(0, value.text.find('/'));
  const std::size_t colon = ports.rfind(':');
  if (colon != ports.npos) inside.ports[ports.substr(colon + 1)] = value.piece(ports.substr(0, colon));
}

void add_gpus(Surroundings& inside, const Word& value) {
  const std::size_t start = value.text.find("device=");
  if (start == value.text.npos) return;
  const std::string list = value.text.substr(value.text.find('=', start) + 1);
  inside.gpus = value.piece(list.substr(0, list.find('"')));
}

void add_variable(Surroundings& inside, const Word& value, const Variables& outside) {
  if (inside.environment.assign(value)) return;
  const auto found = outside.all().find(value.text);
  if (found != outside.all().end()) inside.environment.set(found->first, found->second);
}

Surroundings container_of(std::span<const Word> words, const Variables& outside) {
  Surroundings inside;
  const auto names_file = [](const Word& word) { return word.text.starts_with("--env-file"); };
  // `outside` has the file's variables, if it was given too.
  if (std::ranges::any_of(words, names_file)) inside.environment = outside;
  for (std::size_t index = 0; index < words.size(); ++index) {
    const std::string& text = words[index].text;
    const std::size_t end = text.starts_with("--") ? text.find('=') : 2;
    const std::string option = text.substr(0, end);
    Word value = index + 1 < words.size() ? words[index + 1] : Word{};
    if (end < text.size()) value = {text.substr(text[end] == '=' ? end + 1 : end), words[index].unknown};

    if (is_one_of(option, {"-e", "--env"})) add_variable(inside, value, outside);
    if (is_one_of(option, {"-v", "--volume"})) add_mount(inside, value);
    if (option == "--env-file") inside.variable_files.push_back(value.text);
    if (option == "--mount") add_described_mount(inside, value);
    if (is_one_of(option, {"-p", "--publish"})) add_port(inside, value);
    if (option == "--gpus") add_gpus(inside, value);
  }
  return inside;
}

}  // namespace

void Surroundings::apply(std::span<const Word> wrappers) {
  for (std::size_t index = 0; index < wrappers.size(); ++index) {
    if (is_one_of(program_name(wrappers[index]), {"docker", "podman", "nerdctl"})) {
      *this = container_of(wrappers.subspan(index), environment);
    }
    const bool unsets = index > 1 && wrappers[index - 1].text == "-u" && wrappers[index - 2].text == "env";
    if (unsets) environment.unset(wrappers[index].text);
    environment.assign(wrappers[index]);
  }
}

std::optional<Launch> find_launch(const Words& words, const Surroundings& outside, const Place& place) {
  for (std::size_t index = 0; index < words.size(); ++index) {
    const std::optional<Start> start = start_at(words, index);
    if (!start || is_assignment(words[index].text)) continue;
    const std::span arguments = std::span(words).subspan(index + start->length);
    Launch launch{start->program, {arguments.begin(), arguments.end()}, outside, place};
    launch.surroundings.apply(std::span(words).first(index));
    return launch;
  }
  return std::nullopt;
}

// Without its folder, or an image's tag.
std::string program_name(const Word& word) {
  if (is_assignment(word.text)) return {};
  const std::string name = word.text.substr(word.text.rfind('/') + 1);
  return name.substr(0, name.find(':'));
}

}  // namespace baton::sglang
