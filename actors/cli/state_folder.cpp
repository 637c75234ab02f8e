#include "actors/cli/state_folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <fstream>
#include <random>
#include <system_error>

#include "actors/protocol.hpp"

namespace baton::cli {
namespace {

namespace fs = std::filesystem;

fs::path lock_file(const fs::path& state_dir) {
  return state_dir / "lock";
}

msg::Process node_with(const config::Config& config, std::uint64_t boot) {
  msg::Process node;
  node.set_name(actors::node_name);
  node.set_boot(boot);
  if (config.is_worker()) {
    node.set_node(config.node.name);
    node.set_node_address(config.node.address());
  }
  return node;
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
  fs::create_directories(state_dir, error);
  // It stays open, and so locked, until the process ends in whatever way.
  const int lock = error ? -1 : open(lock_file(state_dir).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
  if (lock < 0) {
    throw std::system_error(error ? error : std::error_code(errno, std::generic_category()),
                            fmt::format("cannot use {} as state_dir", state_dir.string()));
  }
  struct flock whole = {.l_type = F_WRLCK};
  if (fcntl(lock, F_OFD_SETLK, &whole) != 0) {
    throw std::runtime_error(
        fmt::format("another cluster runs from {}; stop it, or set another state_dir under [cluster]",
                    state_dir.string()));
  }

  fs::create_directory(socket_folder(state_dir));
  fs::permissions(socket_folder(state_dir), fs::perms::owner_all);
  for (const fs::directory_entry& stale : fs::directory_iterator(socket_folder(state_dir))) {
    if (stale.is_socket()) fs::remove(stale);
  }

  std::random_device device;
  const std::uint64_t boot = std::uniform_int_distribution<std::uint64_t>(1)(device);
  std::ofstream(lock_file(state_dir)) << boot << '\n';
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

}  // namespace baton::cli
