#include "kernels/transport/ucx_sender.hpp"

#include <algorithm>
#include <cassert>
#include <cstring>

#include "kernels/transport/ucx_guard.hpp"

namespace baton::kernels {
namespace {

std::string describe(KvVerdict verdict) {
  if (verdict == KvVerdict::landed) return "";
  if (verdict == KvVerdict::too_long) return "the message is longer than the peer's buffers";
  if (verdict == KvVerdict::unreadable) return "the peer could not fetch the message";
  return "the peer is gone, and another has its port";
}

}  // namespace

void UcxSender::Transfer::decide(const std::string& error) {
  if (!outcome) outcome = error;
}

void UcxSender::Transfer::release(ucs_status_t status) {
  held_by_ucx = false;
  if (status != UCS_OK) decide(ucs_status_string(status));
  if (fetcher != nullptr && !outcome)
    send_header(fetcher, kv_confirmation_id, std::as_bytes(std::span(&header, 1)));
}

UcxSender::UcxSender(UcxWorker& worker, bool lets_peers_fetch)
    : worker_(worker), lets_peers_fetch_(lets_peers_fetch) {
  worker_.handle_messages(kv_receipt_id, on_receipt, this);
}

UcxSender::~UcxSender() {
  worker_.handle_messages(kv_receipt_id, nullptr, nullptr);
  while (!connections_.empty()) disconnect(connections_.begin()->first, "the link has ended");
  // A forced close waits for no peer, so this is brief.
  const auto is_held = [](const auto& entry) { return entry.second.held_by_ucx; };
  while (std::any_of(transfers_.begin(), transfers_.end(), is_held)) worker_.progress();
}

void UcxSender::send(const std::string& peer, SendBuffer buffer, std::size_t length, std::uint64_t cookie) {
  assert(length <= buffer.bytes().size());
  const std::uint64_t id = next_transfer_++;
  Transfer& transfer = transfers_.emplace(id, Transfer{peer, std::move(buffer), cookie}).first->second;

  const std::optional<KvAddress> address = KvAddress::parse(peer);
  if (!address) return transfer.decide("not the address of a KV link");
  const Connection& connection = connect(peer, *address);
  if (connection.status != UCS_OK) return transfer.release(connection.status);

  const std::uint32_t protocol = lets_peers_fetch_ ? UCP_AM_SEND_FLAG_RNDV : UCP_AM_SEND_FLAG_EAGER;
  ucp_request_param_t parameters{
      .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
      .flags = protocol | UCP_AM_SEND_FLAG_REPLY,
      .user_data = &transfer};
  parameters.cb.send = [](void* request, ucs_status_t status, void* finished) {
    static_cast<Transfer*>(finished)->release(status);
    ucp_request_free(request);
  };
  transfer.header = {.link = address->link, .transfer = id};
  transfer.fetcher = lets_peers_fetch_ ? connection.endpoint : nullptr;
  transfer.held_by_ucx = true;
  void* request = ucp_am_send_nbx(connection.endpoint, kv_message_id, &transfer.header, sizeof(KvHeader),
                                  transfer.buffer.bytes().data(), length, &parameters);
  if (!UCS_PTR_IS_PTR(request)) transfer.release(UCS_PTR_STATUS(request));
}

UcxSender::Connection& UcxSender::connect(const std::string& peer, const KvAddress& address) {
  const auto [entry, is_new] = connections_.try_emplace(peer);
  Connection& connection = entry->second;
  if (!is_new) return connection;
  trust_host(address.socket.sin_addr);

  const auto on_error = [](void* broken, ucp_ep_h, ucs_status_t status) {
    static_cast<Connection*>(broken)->status = status;
  };
  const ucp_ep_params_t parameters{
      .field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER |
                    UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
      .err_mode = UCP_ERR_HANDLING_MODE_PEER,
      .err_handler = {.cb = on_error, .arg = &connection},
      .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER | UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID,
      .sockaddr = {.addr = reinterpret_cast<const sockaddr*>(&address.socket),
                   .addrlen = sizeof(address.socket)}};
  ucp_ep_h endpoint = nullptr;
  connection.status = ucp_ep_create(worker_.get(), &parameters, &endpoint);
  if (connection.status == UCS_OK) connection.endpoint = endpoint;
  return connection;
}

void UcxSender::disconnect(const std::string& peer, const std::string& reason) {
  const auto entry = connections_.find(peer);
  if (entry == connections_.end()) return;
  for (auto& [id, transfer] : transfers_) {
    if (transfer.peer == peer) transfer.decide(reason);
  }
  if (entry->second.endpoint != nullptr) force_close(entry->second.endpoint);
  connections_.erase(entry);
}

bool UcxSender::close_broken_connections() {
  std::map<std::string, ucs_status_t> broken;
  for (const auto& [peer, connection] : connections_) {
    if (connection.status != UCS_OK) broken.emplace(peer, connection.status);
  }
  for (const auto& [peer, status] : broken) disconnect(peer, ucs_status_string(status));
  return !broken.empty();
}

void UcxSender::collect(std::vector<KvLink::Event>& events) {
  for (auto entry = transfers_.begin(); entry != transfers_.end();) {
    const Transfer& transfer = entry->second;
    if (transfer.held_by_ucx || !transfer.outcome) {
      ++entry;
      continue;
    }
    Sent sent{.cookie = transfer.cookie, .ok = transfer.outcome->empty()};
    if (!sent.ok) sent.error = *transfer.outcome;
    events.emplace_back(std::move(sent));
    entry = transfers_.erase(entry);
  }
}

ucs_status_t UcxSender::on_receipt(void* self, const void* header, std::size_t header_length, void*,
                                   std::size_t, const ucp_am_recv_param_t*) {
  if (header_length != sizeof(KvReceipt)) return UCS_OK;
  KvReceipt receipt{};
  std::memcpy(&receipt, header, sizeof(receipt));
  auto& transfers = static_cast<UcxSender*>(self)->transfers_;
  const auto entry = transfers.find(receipt.transfer);
  if (entry != transfers.end()) entry->second.decide(describe(receipt.verdict));
  return UCS_OK;
}

}  // namespace baton::kernels
