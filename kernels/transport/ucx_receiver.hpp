// The receiving half of a UCX link: its listener, and the whole messages that await a staging buffer.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <vector>

#include "kernels/transport/kv_link.hpp"
#include "kernels/transport/ucx_guard.hpp"
#include "kernels/transport/ucx_wire.hpp"
#include "kernels/transport/ucx_worker.hpp"

namespace baton::kernels {

class UcxReceiver {
 public:
  UcxReceiver(UcxWorker& worker, StagingPool& buffers, bool buffers_on_gpu, in_addr host,
              std::uint64_t password);
  UcxReceiver(const UcxReceiver&) = delete;
  UcxReceiver& operator=(const UcxReceiver&) = delete;
  ~UcxReceiver();

  const KvAddress& address() const { return address_; }

  // Also drops those connections' waiting messages. Returns whether it closed any connection, in which case
  // the worker has more to do.
  bool close_broken_connections();

  // Starts to move waiting messages into buffers, oldest first. Returns whether it started any, in which case
  // the worker has more to do.
  bool start_fetches();

  // Appends a Landed event for each message that is whole and confirmed.
  void collect(std::vector<KvLink::Event>& events);

 private:
  struct Arrival {
    ucp_ep_h sender;  // Null once its connection is closed.
    std::uint64_t transfer;
    void* descriptor;  // UCX's, until it is fetched or released.
    std::size_t length;
    bool confirmed;
  };

  struct Fetch {
    Arrival arrival;
    ReceivedBuffer buffer;
    ucs_status_t status = UCS_INPROGRESS;
  };

  void listen(in_addr host);
  void start(Fetch& fetch);
  void close(ucp_ep_h sender);
  static void on_connection(ucp_conn_request_h request, void* self);
  static ucs_status_t on_message(void* self, const void* header, std::size_t header_length, void* data,
                                 std::size_t length, const ucp_am_recv_param_t* parameters);
  static ucs_status_t on_confirmation(void* self, const void* header, std::size_t header_length, void* data,
                                      std::size_t length, const ucp_am_recv_param_t* parameters);

  UcxWorker& worker_;
  StagingPool& buffers_;
  bool buffers_on_gpu_;
  KvAddress address_{};
  ucp_listener_h listener_ = nullptr;
  std::optional<ListenerGuard> guard_;
  std::map<ucp_ep_h, ucs_status_t> connections_;
  std::deque<Arrival> arrivals_;
  std::list<Fetch> fetches_;  // UCX's callbacks point into its nodes.
};

}  // namespace baton::kernels
