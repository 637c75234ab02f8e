#include "actors/front/gateway/http/event_loop.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <future>
#include <mutex>
#include <system_error>
#include <thread>
#include <unordered_map>
#include <vector>

#include "actors/front/gateway/http/connection.hpp"

namespace baton::http {
namespace {

namespace asio = boost::asio;
using Clock = std::chrono::steady_clock;
using ErrorCode = boost::system::error_code;
using Acceptor = asio::basic_socket_acceptor<asio::ip::tcp, asio::io_context::executor_type>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, asio::io_context::executor_type>;

// One sweep checks every deadline, so that a token costs no timer.
constexpr std::chrono::milliseconds sweep_interval(250);
constexpr std::chrono::milliseconds retry_interval(5);
// How many connections past the limit may be open while they are refused. Any more wait in the kernel's
// backlog.
constexpr std::size_t spare_connections = 128;
// File descriptors that are left for the rest of the process.
constexpr std::size_t spare_files = 128;

asio::ip::tcp protocol_of(int socket) {
  int family = 0;
  socklen_t size = sizeof(family);
  if (getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &size) != 0) {
    throw std::system_error(errno, std::generic_category(),
                            "The HTTP server cannot use its listening socket");
  }
  return family == AF_INET6 ? asio::ip::tcp::v6() : asio::ip::tcp::v4();
}

// Raises the limit on open files, which is often 1,024, and returns how many connections it allows.
std::size_t raise_file_limit(std::size_t connections) {
  constexpr std::size_t spare = spare_connections + spare_files;
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::clamp<rlim_t>(connections + spare, files.rlim_cur, files.rlim_max);
  setrlimit(RLIMIT_NOFILE, &files);
  return std::min<std::size_t>(connections, std::max<rlim_t>(files.rlim_cur, spare + 1) - spare);
}

// Shared with whoever may post, as the cluster's listeners can outlive the loop.
struct Mailbox {
  std::mutex mutex;
  asio::io_context* context = nullptr;
};

}  // namespace

class EventLoop::Implementation {
 public:
  Implementation(int listening_socket, const Limits& limits, std::shared_ptr<MemoryBudget> budget,
                 const PortSettings& port)
      : owner_{.limits = limits, .budget = std::move(budget)},
        max_connections_(raise_file_limit(limits.connections)),
        acceptor_(context_.get_executor(), protocol_of(listening_socket), listening_socket) {
    owner_.on_close = [this](Connection& connection) { connections_.erase(&connection); };
    mailbox_->context = &context_;
    if (port.origins) owner_.cors = std::make_unique<Cors>(port.origins);
    if (port.tls_pair) owner_.tls = std::make_unique<TlsServer>(port.tls_pair, limits.lane_threads, poster());
    acceptor_.non_blocking(true);
  }

  ~Implementation() {
    {
      const std::lock_guard lock(mailbox_->mutex);
      mailbox_->context = nullptr;
    }
    context_.stop();
    if (thread_.joinable()) thread_.join();
    for (const auto& connection : open_connections()) connection->close();
  }

  Post poster() const {
    return [mailbox = mailbox_](std::function<void()> task) {
      const std::lock_guard lock(mailbox->mutex);
      if (mailbox->context != nullptr) asio::post(*mailbox->context, std::move(task));
    };
  }

  void start(Handlers handlers) {
    owner_.handlers = std::move(handlers);
    accept();
    sweep();
    thread_ = std::thread([this] { context_.run(); });
  }

  void await_responses(std::chrono::milliseconds limit) {
    const auto deadline = Clock::now() + limit;
    while (any_responding() && Clock::now() < deadline) std::this_thread::sleep_for(retry_interval);
  }

 private:
  // Called from outside the loop. The check runs after every token and ending that was posted before.
  bool any_responding() {
    const auto answer = std::make_shared<std::promise<bool>>();
    poster()([this, answer] {
      answer->set_value(std::any_of(connections_.begin(), connections_.end(),
                                    [](const auto& entry) { return entry.second->responding(); }));
    });
    return answer->get_future().get();
  }

  void accept() {
    if (connections_.size() >= max_connections_ + spare_connections) {
      accept_later();
      return;
    }
    acceptor_.async_accept([this](const ErrorCode& error, Socket socket) {
      if (error) {  // Out of descriptors or memory, which is temporary.
        accept_later();
        return;
      }
      open(std::move(socket));
      accept_the_rest();
      accept();
    });
  }

  // With one accept for each round of the loop, a busy loop would leave clients unseen in the kernel's
  // backlog.
  void accept_the_rest() {
    while (connections_.size() < max_connections_) {
      ErrorCode error;
      Socket socket = acceptor_.accept(error);
      if (error) return;
      open(std::move(socket));
    }
  }

  void accept_later() {
    accept_timer_.expires_after(retry_interval);
    accept_timer_.async_wait([this](const ErrorCode&) { accept(); });
  }

  void open(Socket socket) {
    const auto connection = std::make_shared<Connection>(std::move(socket), owner_);
    connections_.emplace(connection.get(), connection);
    if (connections_.size() <= max_connections_) {
      connection->serve();
    } else {
      connection->turn_away(overloaded(fmt::format("All {} connections are in use.", max_connections_)));
    }
  }

  void sweep() {
    const auto now = Clock::now();
    StageLoad reading;
    for (const auto& connection : open_connections()) {
      connection->tick(now);
      if (const auto age = connection->reading_for(now)) reading.add(*age);
    }
    if (owner_.handlers.on_tick) owner_.handlers.on_tick(reading);
    sweep_timer_.expires_after(sweep_interval);
    sweep_timer_.async_wait([this](const ErrorCode&) { sweep(); });
  }

  // Returns a copy, because a connection that closes removes itself from the map.
  std::vector<std::shared_ptr<Connection>> open_connections() const {
    std::vector<std::shared_ptr<Connection>> copy;
    copy.reserve(connections_.size());
    for (const auto& entry : connections_) copy.push_back(entry.second);
    return copy;
  }

  Connection::Owner owner_;
  std::size_t max_connections_;
  asio::io_context context_{1};
  Acceptor acceptor_;
  Timer accept_timer_{context_};
  Timer sweep_timer_{context_};
  std::unordered_map<Connection*, std::shared_ptr<Connection>> connections_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::thread thread_;
};

EventLoop::EventLoop(int listening_socket, const Limits& limits, std::shared_ptr<MemoryBudget> budget,
                     const PortSettings& port)
    : implementation_(std::make_unique<Implementation>(listening_socket, limits, std::move(budget), port)) {}

EventLoop::~EventLoop() = default;

Post EventLoop::poster() const {
  return implementation_->poster();
}

void EventLoop::start(Handlers handlers) {
  implementation_->start(std::move(handlers));
}

void EventLoop::await_responses(std::chrono::milliseconds limit) {
  implementation_->await_responses(limit);
}

}  // namespace baton::http
