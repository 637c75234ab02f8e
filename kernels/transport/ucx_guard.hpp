// Keeps strangers off UCX's ports. UCX trusts whoever connects: it parses the first bytes with assertions,
// and offers no say in whom it accepts. So this file overrides UCX's accept().
//
// A listener accepts a connection only if its first bytes hold the cluster's password, which UCX sends as the
// "client id". The ports for data accept only this host, and hosts that gave the password or were dialled.
#pragma once

#include <netinet/in.h>

#include <cstdint>

namespace baton::kernels {

// Guards a listener of this process for as long as it lives.
class ListenerGuard {
 public:
  ListenerGuard(const sockaddr_in& listener, std::uint64_t password);
  ListenerGuard(const ListenerGuard&) = delete;
  ListenerGuard& operator=(const ListenerGuard&) = delete;
  ~ListenerGuard();

 private:
  in_port_t port_;
};

void trust_host(in_addr host);

}  // namespace baton::kernels
