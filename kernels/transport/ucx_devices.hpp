// Which network devices and which address UCX uses.
//
// UCX knows an interface by its first address, and has no setting for another. So this file overrides the
// three functions with which UCX finds an interface's address, finds an address's interface, and connects.
#pragma once

#include <netinet/in.h>

#include <filesystem>
#include <string>

namespace baton::kernels {

struct Interface {
  std::string name;
  in_addr address;
};

// The interface that has this IPv4 address. Throws std::runtime_error if there is none. All of loopback
// counts as 127.0.0.1.
Interface interface_with(const std::string& host);

// From now on UCX, in this whole process, listens on this address of the interface and connects from it.
void make_ucx_use(const Interface& interface);

// UCX's list of the interface and the host's RDMA ports, such as "eth0,mlx5_0:1,mlx5_1:1". Loopback gets no
// RDMA. `chosen` is a list of the same form: if it names RDMA ports of this host, only those are used.
std::string network_devices(const Interface& interface, const std::string& chosen,
                            const std::filesystem::path& rdma_folder = "/sys/class/infiniband");

}  // namespace baton::kernels
