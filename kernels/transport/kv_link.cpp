#include "kernels/transport/kv_link.hpp"

#include <atomic>

#include "kernels/transport/kv_receiver.hpp"
#include "kernels/transport/kv_sender.hpp"
#include "kernels/transport/ucx_worker.hpp"

namespace baton::kernels {

bool ucx_moves_gpu_memory() {
  return make_kv_worker(true, "lo", 0).supports(UCS_MEMORY_TYPE_CUDA);
}

struct KvLink::Parts {
  Parts(std::size_t buffer_bytes, int buffers, const KvMemory& memory, const Interface& interface,
        std::uint64_t password)
      : send_buffers(buffer_bytes, buffers, memory.allocate),
        receive_buffers(buffer_bytes, buffers, memory.allocate),
        worker(make_kv_worker(memory.on_gpu, interface.name, password)),
        sender(worker, memory.on_gpu),
        receiver(worker, receive_buffers, memory.on_gpu, interface.address, password) {}

  StagingPool send_buffers;
  StagingPool receive_buffers;
  UcxWorker worker;
  KvSender sender;
  KvReceiver receiver;
  std::atomic<bool> woken = false;
};

KvLink::KvLink(std::size_t buffer_bytes, int buffers, const KvMemory& memory, const KvNetwork& network)
    : parts_(std::make_unique<Parts>(buffer_bytes, buffers, memory, interface_with(network.host),
                                     network.password)) {}

KvLink::~KvLink() = default;

std::string KvLink::address() const {
  return parts_->receiver.address().to_string();
}

std::optional<SendBuffer> KvLink::try_acquire() {
  return parts_->send_buffers.try_acquire(parts_->send_buffers.buffer_bytes());
}

void KvLink::send(const std::string& peer_address, SendBuffer buffer, std::size_t length,
                  std::uint64_t cookie) {
  parts_->sender.send(peer_address, std::move(buffer), length, cookie);
}

std::vector<KvLink::Event> KvLink::wait() {
  std::vector<Event> events;
  while (true) {
    parts_->worker.progress();
    if (parts_->sender.close_broken_connections() || parts_->receiver.close_broken_connections()) continue;
    parts_->sender.collect(events);
    parts_->receiver.collect(events);
    if (parts_->receiver.start_fetches()) continue;
    if (parts_->woken.exchange(false) || !events.empty()) return events;
    parts_->worker.sleep();
  }
}

// The flag is needed because sleep() also returns for UCX's own reasons.
void KvLink::wake() {
  parts_->woken = true;
  parts_->worker.signal();
}

void KvLink::forget(const std::string& peer_address) {
  parts_->sender.disconnect(peer_address, "the peer was given up");
}

}  // namespace baton::kernels
