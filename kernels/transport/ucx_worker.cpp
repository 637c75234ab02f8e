#include "kernels/transport/ucx_worker.hpp"

#include <poll.h>
#include <sched.h>
#include <ucs/config/global_opts.h>
#include <ucs/debug/debug.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

namespace baton::kernels {
namespace {

// As it loads, UCX takes over SIGHUP and the crash signals in every process that links it, whether or not
// that process uses it. It also logs to standard output each failure that it goes on to report to us.
[[gnu::constructor]] void undo_ucx_defaults() {
  if (std::getenv("UCX_LOG_LEVEL") == nullptr) ucs_global_opts_set_value("LOG_LEVEL", "fatal");
  for (const int number : {SIGHUP, SIGILL, SIGSEGV, SIGBUS, SIGFPE}) ucs_debug_disable_signal(number);
  ucs_global_opts_set_value("HANDLE_ERRORS", "");
}

// UCX 1.13 knows a transport's variable only without its prefix, and ignores the name with it. UCX 1.22 knows
// it only with its prefix, and refuses the name without. So both names are tried. Neither is known where the
// transport's module is not installed, which does no harm.
void apply_setting(ucp_config_t* config, const UcxWorker::Setting& setting) {
  const ucs_status_t status = ucp_config_modify(config, setting.name.c_str(), setting.value.c_str());
  if (setting.transport_prefix.empty()) return check_ucx(status, "set " + setting.name);
  ucp_config_modify(config, (setting.transport_prefix + setting.name).c_str(), setting.value.c_str());
}

ucp_context_h make_context(const std::vector<UcxWorker::Setting>& settings) {
  ucp_config_t* config = nullptr;
  check_ucx(ucp_config_read(nullptr, nullptr, &config), "read the UCX_ environment variables");
  const std::unique_ptr<ucp_config_t, decltype(&ucp_config_release)> owner(config, ucp_config_release);
  for (const UcxWorker::Setting& setting : settings) apply_setting(config, setting);

  const ucp_params_t parameters{.field_mask = UCP_PARAM_FIELD_FEATURES,
                                .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP};
  ucp_context_h context = nullptr;
  check_ucx(ucp_init(&parameters, config, &context), "start");
  return context;
}

}  // namespace

void check_ucx(ucs_status_t status, std::string_view action) {
  if (status == UCS_OK) return;
  throw std::runtime_error("UCX could not " + std::string(action) + ": " + ucs_status_string(status));
}

void force_close(ucp_ep_h endpoint) {
  const ucp_request_param_t parameters{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_EP_CLOSE_FLAG_FORCE};
  void* request = ucp_ep_close_nbx(endpoint, &parameters);
  if (UCS_PTR_IS_PTR(request)) ucp_request_free(request);
}

void send_header(ucp_ep_h endpoint, unsigned id, std::span<const std::byte> header) {
  auto* copy = new std::vector(header.begin(), header.end());  // UCX reads it until it is sent.
  ucp_request_param_t parameters{
      .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
      .flags = UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_REPLY,
      .user_data = copy};
  parameters.cb.send = [](void* request, ucs_status_t, void* sent) {
    delete static_cast<std::vector<std::byte>*>(sent);
    ucp_request_free(request);
  };
  void* request = ucp_am_send_nbx(endpoint, id, copy->data(), copy->size(), nullptr, 0, &parameters);
  if (!UCS_PTR_IS_PTR(request)) delete copy;
}

UcxWorker::UcxWorker(const std::vector<Setting>& settings, std::uint64_t client_id) {
  context_.reset(make_context(settings));
  // A worker may be built on one thread and driven by another.
  const ucp_worker_params_t parameters{
      .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE | UCP_WORKER_PARAM_FIELD_CLIENT_ID,
      .thread_mode = UCS_THREAD_MODE_SERIALIZED,
      .client_id = client_id};
  ucp_worker_h worker = nullptr;
  check_ucx(ucp_worker_create(context_.get(), &parameters, &worker), "create a worker");
  worker_.reset(worker);
}

bool UcxWorker::supports(ucs_memory_type_t memory) const {
  ucp_context_attr_t attributes{.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
  check_ucx(ucp_context_query(context_.get(), &attributes), "list its memory types");
  return (attributes.memory_types >> memory & 1) != 0;
}

void UcxWorker::progress() {
  while (ucp_worker_progress(get()) != 0) {
  }
}

void UcxWorker::sleep() {
  const ucs_status_t status = ucp_worker_arm(get());
  if (status == UCS_ERR_BUSY) {
    sched_yield();  // Perhaps a peer that needs this core is halfway through writing a message.
    return;
  }
  check_ucx(status, "arm its wake-up");
  pollfd events{.events = POLLIN};
  check_ucx(ucp_worker_get_efd(get(), &events.fd), "give its event descriptor");
  poll(&events, 1, -1);  // If a signal interrupts the sleep, it just ends early.
}

void UcxWorker::signal() {
  check_ucx(ucp_worker_signal(get()), "wake a worker");
}

void UcxWorker::handle_messages(unsigned id, ucp_am_recv_callback_t handler, void* argument) {
  const ucp_am_handler_param_t parameters{
      .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                    UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
      .id = id,
      .flags = UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA,
      .cb = handler,
      .arg = argument};
  check_ucx(ucp_worker_set_am_recv_handler(get(), &parameters), "set a message handler");
}

}  // namespace baton::kernels
