// The sending half of a UCX link: its connections, and the messages that await their receipts.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernels/transport/kv_link.hpp"
#include "kernels/transport/ucx_wire.hpp"
#include "kernels/transport/ucx_worker.hpp"

namespace baton::kernels {

class UcxSender {
 public:
  UcxSender(UcxWorker& worker, bool lets_peers_fetch);
  UcxSender(const UcxSender&) = delete;
  UcxSender& operator=(const UcxSender&) = delete;
  ~UcxSender();

  void send(const std::string& peer, SendBuffer buffer, std::size_t length, std::uint64_t cookie);

  // Closes the connection, and fails with `reason` the sends that have no outcome yet.
  void disconnect(const std::string& peer, const std::string& reason);

  // Returns whether it closed any connection, in which case the worker has more to do.
  bool close_broken_connections();

  // Appends a Sent event for each send that has ended, and frees its buffer.
  void collect(std::vector<KvLink::Event>& events);

 private:
  struct Connection {
    ucp_ep_h endpoint = nullptr;
    ucs_status_t status = UCS_OK;
  };

  // Ends when it has an outcome and UCX has let go of its header and buffer, in either order.
  struct Transfer {
    std::string peer;
    SendBuffer buffer;
    std::uint64_t cookie = 0;
    KvHeader header{};
    // The receiver that awaits the confirmation, if any. Valid until there is an outcome.
    ucp_ep_h fetcher = nullptr;
    bool held_by_ucx = false;
    std::optional<std::string> outcome;  // The error, or empty if the message landed.

    void decide(const std::string& error);
    void release(ucs_status_t status);
  };

  Connection& connect(const std::string& peer, const KvAddress& address);
  static ucs_status_t on_receipt(void* self, const void* header, std::size_t header_length, void* data,
                                 std::size_t length, const ucp_am_recv_param_t* parameters);

  UcxWorker& worker_;
  bool lets_peers_fetch_;
  // UCX's callbacks point into the nodes of both maps.
  std::map<std::string, Connection> connections_;
  std::map<std::uint64_t, Transfer> transfers_;
  std::uint64_t next_transfer_ = 0;
};

}  // namespace baton::kernels
