#include "kernels/transport/ucx_devices.hpp"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <ifaddrs.h>
#include <ucs/type/status.h>

#include <cstring>
#include <mutex>
#include <optional>
#include <set>
#include <stdexcept>
#include <tuple>

namespace baton::kernels {
namespace {

struct InterfaceInUse {
  std::mutex mutex;
  std::optional<Interface> interface;
};

// Never destroyed, since UCX's thread may connect while the process ends.
InterfaceInUse& in_use() {
  static InterfaceInUse& one = *new InterfaceInUse;
  return one;
}

std::optional<Interface> interface_in_use() {
  const std::scoped_lock lock(in_use().mutex);
  return in_use().interface;
}

std::set<std::string> rdma_ports(const std::filesystem::path& folder) {
  std::set<std::string> ports;
  std::error_code none;
  for (const auto& device : std::filesystem::directory_iterator(folder, none)) {
    for (const auto& port : std::filesystem::directory_iterator(device.path() / "ports", none))
      ports.insert(device.path().filename().string() + ":" + port.path().filename().string());
  }
  return ports;
}

}  // namespace

Interface interface_with(const std::string& host) {
  if (host.starts_with("127.")) return {"lo", {htonl(INADDR_LOOPBACK)}};
  const in_addr address{inet_addr(host.c_str())};
  std::string label;
  ifaddrs* list = nullptr;
  getifaddrs(&list);
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    if (reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr.s_addr == address.s_addr)
      label = entry->ifa_name;
  }
  freeifaddrs(list);
  if (label.empty()) throw std::runtime_error("no network interface has the address " + host);
  return {label.substr(0, label.find(':')), address};  // An address of eth0 may be labelled "eth0:1".
}

void make_ucx_use(const Interface& interface) {
  const std::scoped_lock lock(in_use().mutex);
  in_use().interface = interface;
}

std::string network_devices(const Interface& interface, const std::string& chosen,
                            const std::filesystem::path& rdma_folder) {
  if (interface.name == "lo") return interface.name;
  std::string all_ports;
  std::string chosen_ports;
  for (const std::string& port : rdma_ports(rdma_folder)) {
    all_ports += "," + port;
    if (("," + chosen + ",").find("," + port + ",") != std::string::npos) chosen_ports += "," + port;
  }
  return interface.name + (chosen_ports.empty() ? all_ports : chosen_ports);
}

}  // namespace baton::kernels

extern "C" {

[[gnu::visibility("default")]] ucs_status_t ucs_netif_get_addr(const char* name, sa_family_t family,
                                                               sockaddr* address, sockaddr* mask) {
  static const auto ucx_own = reinterpret_cast<decltype(&ucs_netif_get_addr)>(dlsym(RTLD_NEXT, __func__));
  const ucs_status_t status = ucx_own(name, family, address, mask);
  const auto used = baton::kernels::interface_in_use();
  const bool is_used = used && name != nullptr && used->name == name;
  if (status == UCS_OK && is_used && address != nullptr && address->sa_family == AF_INET)
    reinterpret_cast<sockaddr_in*>(address)->sin_addr = used->address;
  return status;
}

[[gnu::visibility("default")]] ucs_status_t ucs_sockaddr_get_ifname(int socket, char* name,
                                                                    std::size_t size) {
  static const auto ucx_own =
      reinterpret_cast<decltype(&ucs_sockaddr_get_ifname)>(dlsym(RTLD_NEXT, __func__));
  const ucs_status_t status = ucx_own(socket, name, size);
  if (status == UCS_OK) name[std::strcspn(name, ":")] = '\0';  // The interface, and not the address's label.
  return status;
}

[[gnu::visibility("default")]] ucs_status_t ucs_socket_connect(int socket, const sockaddr* peer) {
  static const auto ucx_own = reinterpret_cast<decltype(&ucs_socket_connect)>(dlsym(RTLD_NEXT, __func__));
  if (const auto used = baton::kernels::interface_in_use(); used && peer->sa_family == AF_INET) {
    const int on = 1;
    setsockopt(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof(on));
    const sockaddr_in source{.sin_family = AF_INET, .sin_addr = used->address};
    // It fails if the socket is bound already, which UCX does to the same address.
    std::ignore = bind(socket, reinterpret_cast<const sockaddr*>(&source), sizeof(source));
  }
  return ucx_own(socket, peer);
}
}
