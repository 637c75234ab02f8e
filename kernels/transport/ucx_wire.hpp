// The protocol between two UCX KV links.
//
// A sender connects to the receiver's listener and sends each message eagerly. UCX assembles it in memory of
// its own, and the receiver takes a staging buffer only for a whole message, so a sender that dies or freezes
// halfway holds no buffer. The receiver then returns a receipt, and only that frees the sender's buffer.
// Hence no sender has more messages waiting at a receiver than it has buffers.
//
// From a GPU's memory, the sender only announces a message, and the receiver fetches it into a staging
// buffer. A sender that gives up reuses its buffer, perhaps in the middle of the fetch. So the message lands
// only once the sender has confirmed that it held the buffer to the end. A frozen sender then does hold
// buffers, until it is killed.
#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <optional>
#include <string>

#include "kernels/transport/ucx_devices.hpp"
#include "kernels/transport/ucx_worker.hpp"

namespace baton::kernels {

inline constexpr unsigned kv_message_id = 1;
inline constexpr unsigned kv_receipt_id = 2;
inline constexpr unsigned kv_confirmation_id = 3;  // With the message's header.

struct KvHeader {
  std::uint64_t link;  // The link that the message is for. A later link may listen on the same port.
  std::uint64_t transfer;
};

enum class KvVerdict : std::uint64_t { landed, wrong_link, too_long, unreadable };

struct KvReceipt {
  std::uint64_t transfer;
  KvVerdict verdict;
};

// Written as "127.0.0.1:PORT/LINK".
struct KvAddress {
  sockaddr_in socket;
  std::uint64_t link;

  static std::optional<KvAddress> parse(const std::string& text);
  std::string to_string() const;
};

// A worker with a KV link's settings. It uses TCP on the interface, and also RDMA unless the interface is
// loopback.
UcxWorker make_kv_worker(bool on_gpu, const Interface& interface, std::uint64_t password);

}  // namespace baton::kernels
