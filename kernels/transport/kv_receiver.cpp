#include "kernels/transport/kv_receiver.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <random>

namespace baton::kernels {
namespace {

// A receipt that cannot be sent means a broken connection, of which the sender learns by itself.
void send_receipt(ucp_ep_h sender, std::uint64_t transfer, KvVerdict verdict) {
  auto* receipt = new KvReceipt{.transfer = transfer, .verdict = verdict};  // UCX reads it until it is sent.
  ucp_request_param_t parameters{.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                 .user_data = receipt};
  parameters.cb.send = [](void* request, ucs_status_t, void* sent) {
    delete static_cast<KvReceipt*>(sent);
    ucp_request_free(request);
  };
  void* request = ucp_am_send_nbx(sender, kv_receipt_id, receipt, sizeof(KvReceipt), nullptr, 0, &parameters);
  if (!UCS_PTR_IS_PTR(request)) delete receipt;
}

}  // namespace

KvReceiver::KvReceiver(UcxWorker& worker, StagingPool& buffers) : worker_(worker), buffers_(buffers) {
  std::random_device entropy;
  address_.link = std::uniform_int_distribution<std::uint64_t>()(entropy);
  listen();
  worker_.handle_messages(kv_message_id, on_message, this);
}

KvReceiver::~KvReceiver() {
  worker_.handle_messages(kv_message_id, nullptr, nullptr);
  ucp_listener_destroy(listener_);
  while (!connections_.empty()) close(connections_.begin()->first);
  worker_.progress();
}

void KvReceiver::listen() {
  const sockaddr_in any_port{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const ucp_listener_params_t parameters{
      .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
      .sockaddr = {.addr = reinterpret_cast<const sockaddr*>(&any_port), .addrlen = sizeof(any_port)},
      .conn_handler = {.cb = on_connection, .arg = this}};
  check_ucx(ucp_listener_create(worker_.get(), &parameters, &listener_), "listen on 127.0.0.1");

  ucp_listener_attr_t attributes{.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
  check_ucx(ucp_listener_query(listener_, &attributes), "give its port");
  std::memcpy(&address_.socket, &attributes.sockaddr, sizeof(address_.socket));
}

void KvReceiver::on_connection(ucp_conn_request_h request, void* self) {
  const auto on_error = [](void* owner, ucp_ep_h sender, ucs_status_t status) {
    static_cast<KvReceiver*>(owner)->connections_[sender] = status;
  };
  const ucp_ep_params_t parameters{.field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                                 UCP_EP_PARAM_FIELD_ERR_HANDLER |
                                                 UCP_EP_PARAM_FIELD_CONN_REQUEST,
                                   .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                   .err_handler = {.cb = on_error, .arg = self},
                                   .conn_request = request};
  auto& receiver = *static_cast<KvReceiver*>(self);
  ucp_ep_h sender = nullptr;
  if (ucp_ep_create(receiver.worker_.get(), &parameters, &sender) != UCS_OK) return;  // UCX rejects it.
  receiver.connections_.emplace(sender, UCS_OK);
}

ucs_status_t KvReceiver::on_message(void* self, const void* header, std::size_t header_length, void* data,
                                    std::size_t length, const ucp_am_recv_param_t* parameters) {
  auto& receiver = *static_cast<KvReceiver*>(self);
  ucp_ep_h sender = parameters->reply_ep;
  if (header_length != sizeof(KvHeader) || !receiver.connections_.contains(sender)) return UCS_OK;
  KvHeader fields{};
  std::memcpy(&fields, header, sizeof(fields));

  if (fields.link != receiver.address_.link) {
    send_receipt(sender, fields.transfer, KvVerdict::wrong_link);
    return UCS_OK;
  }
  if (length > receiver.buffers_.buffer_bytes()) {
    send_receipt(sender, fields.transfer, KvVerdict::too_long);
    return UCS_OK;
  }
  receiver.arrivals_.push_back({sender, fields.transfer, {static_cast<std::byte*>(data), length}});
  return UCS_INPROGRESS;
}

void KvReceiver::collect(std::vector<KvLink::Event>& events) {
  while (!arrivals_.empty()) {
    const Arrival arrival = arrivals_.front();
    std::optional<ReceivedBuffer> buffer = buffers_.try_acquire(arrival.data.size());
    if (!buffer) return;
    arrivals_.pop_front();
    std::copy(arrival.data.begin(), arrival.data.end(), buffer->bytes().begin());
    release(arrival);
    send_receipt(arrival.sender, arrival.transfer, KvVerdict::landed);
    events.emplace_back(Landed{std::move(*buffer)});
  }
}

bool KvReceiver::close_broken_connections() {
  std::vector<ucp_ep_h> broken;
  for (const auto& [sender, status] : connections_) {
    if (status != UCS_OK) broken.push_back(sender);
  }
  for (ucp_ep_h sender : broken) close(sender);
  return !broken.empty();
}

void KvReceiver::close(ucp_ep_h sender) {
  for (const Arrival& arrival : arrivals_) {
    if (arrival.sender == sender) release(arrival);
  }
  std::erase_if(arrivals_, [sender](const Arrival& arrival) { return arrival.sender == sender; });
  force_close(sender);
  connections_.erase(sender);
}

void KvReceiver::release(const Arrival& arrival) {
  ucp_am_data_release(worker_.get(), arrival.data.data());
}

}  // namespace baton::kernels
