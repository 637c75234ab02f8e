#include "actors/cli/serve/state_folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <random>
#include <system_error>

#include "actors/hicache/private_folder.hpp"
#include "actors/protocol/addresses.hpp"
#include "config/reload.hpp"
#include "config/schema.hpp"

namespace baton::cli {
namespace {

namespace fs = std::filesystem;

fs::path lock_file(const fs::path& state_dir) {
  return state_dir / "lock";
}

fs::path running_config_file(const fs::path& state_dir) {
  return state_dir / "running-config.toml";
}

msg::Process node_with(const config::Config& config, std::uint64_t boot) {
  msg::Process node;
  node.set_name(actors::node_name);
  node.set_boot(boot);
  if (!config.is_first(config.node)) {
    node.set_node(config.node.name);
    node.set_node_address(config.node.address());
  }
  return node;
}

std::error_code last_error() {
  return {errno, std::generic_category()};
}

[[noreturn]] void refuse_state_folder(const fs::path& state_dir, std::error_code error) {
  throw std::system_error(error, fmt::format("cannot use {} as state_dir", state_dir.string()));
}

// Anyone who can rename files in a state folder could replace the ranks' sockets with their own.
void require_own_folder(const fs::path& folder, const fs::path& state_dir) {
  struct stat status = {};
  if (stat(folder.c_str(), &status) != 0) return;
  const bool is_foreign = status.st_uid != geteuid() && status.st_uid != 0;
  const bool is_open = (status.st_mode & S_IWOTH) != 0 && (status.st_mode & S_ISVTX) == 0;
  if (!is_foreign && !is_open) return;
  throw std::runtime_error(
      fmt::format("cannot use {} as state_dir: {} {}; choose a folder of your own", state_dir.string(),
                  is_foreign ? "another user owns" : "any user can write", folder.string()));
}

bool is_locked(const fs::path& file) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  struct flock holder = {.l_type = F_RDLCK};
  const bool locked = fcntl(descriptor, F_OFD_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
  close(descriptor);
  return locked;
}

}  // namespace

fs::path socket_folder(const fs::path& state_dir) {
  return state_dir / "sockets";
}

fs::path trace_folder(const fs::path& state_dir) {
  return state_dir / "traces";
}

msg::Process claim_state_folder(const config::Config& config) {
  const fs::path& state_dir = config.cluster.state_dir;
  std::error_code error;
  try {
    actors::make_private_folders(state_dir);
  } catch (const std::system_error& refusal) {
    error = refusal.code();
  }
  if (!config.nodes.empty()) require_own_folder(state_dir.parent_path(), state_dir);
  for (const fs::path& folder : {state_dir, socket_folder(state_dir), trace_folder(state_dir)})
    require_own_folder(folder, state_dir);
  // It stays open, and so locked, until the process ends in whatever way.
  const int lock =
      error ? -1 : open(lock_file(state_dir).c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
  if (lock < 0) refuse_state_folder(state_dir, error ? error : last_error());
  struct flock whole = {.l_type = F_WRLCK};
  if (fcntl(lock, F_OFD_SETLK, &whole) != 0) {
    throw std::runtime_error(
        fmt::format("another cluster runs from {}; stop it, or set another state_dir under [cluster]",
                    state_dir.string()));
  }

  if (const fs::space_info disk = fs::space(state_dir); disk.capacity > 0 && disk.available == 0)
    refuse_state_folder(state_dir, std::make_error_code(std::errc::no_space_on_device));
  fs::create_directory(socket_folder(state_dir), error);
  if (error) refuse_state_folder(state_dir, error);
  fs::permissions(socket_folder(state_dir), fs::perms::owner_all);
  for (const fs::directory_entry& stale : fs::directory_iterator(socket_folder(state_dir))) {
    if (stale.is_socket()) fs::remove(stale);
  }

  std::random_device device;
  const std::uint64_t boot = std::uniform_int_distribution<std::uint64_t>(1)(device);
  // The console finds the cluster by this number. Its width is fixed, so it fully overwrites the last run's
  // number.
  const std::string line = fmt::format("{:020}\n", boot);
  if (write(lock, line.data(), line.size()) != std::ssize(line)) refuse_state_folder(state_dir, last_error());
  return node_with(config, boot);
}

bool is_running(const config::Config& config) {
  return is_locked(lock_file(config.cluster.state_dir));
}

msg::Process running_node(const config::Config& config) {
  const fs::path& state_dir = config.cluster.state_dir;
  std::uint64_t boot = 0;
  if (!is_running(config) || !(std::ifstream(lock_file(state_dir)) >> boot)) {
    throw std::runtime_error(
        fmt::format("no cluster runs from {}; start it with `baton up`", state_dir.string()));
  }
  return node_with(config, boot);
}

void save_running_config(const config::Config& config, std::string_view text) {
  std::ofstream(running_config_file(config.cluster.state_dir)) << config::without_secrets(text) << '\n';
}

config::Config load_config_or_running(const fs::path& file) {
  std::string text;
  try {
    text = config::read_config_text(file);
    return config::parse_config(text, file);
  } catch (const config::ConfigError&) {
    if (text.empty()) {  // The file may be too long.
      text.resize(config::largest_file);
      text.resize(std::ifstream(file).read(text.data(), std::ssize(text)).gcount());
    }
    std::vector folders{config::state_dir_in(text, file)};
    std::error_code absent;
    for (const fs::directory_entry& of_node : fs::directory_iterator(fs::path(folders.front()), absent))
      folders.push_back(of_node);
    const auto running = std::ranges::find_if(folders, is_locked, lock_file);
    if (running == folders.end()) throw;
    return config::parse_config(config::read_config_text(running_config_file(*running)), file);
  }
}

}  // namespace baton::cli
