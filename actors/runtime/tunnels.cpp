#include "actors/runtime/tunnels.hpp"

#include <netinet/tcp.h>
#include <pthread.h>
#include <spdlog/spdlog.h>

#include <boost/asio.hpp>
#include <boost/asio/ssl.hpp>
#include <list>
#include <map>
#include <thread>

#include "actors/protocol.hpp"
#include "actors/runtime/dial.hpp"
#include "actors/runtime/socket_folder.hpp"

namespace baton::actors {
namespace {

namespace asio = boost::asio;
namespace ssl = asio::ssl;
using namespace std::chrono_literals;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;
using Unix = asio::local::stream_protocol;
using Clock = std::chrono::steady_clock;

// Beyond these, the oldest are closed. So strangers who connect and say nothing keep no node out.
constexpr std::size_t most_handshakes = 256;
constexpr auto handshake_time = 10s;
constexpr auto complaint_interval = 60s;

struct Tunnel {
  Tunnel(asio::io_context& io, ssl::context& tls) : near(io), far(io, tls), deadline(io) {}

  void close() {
    boost::system::error_code ignored;
    std::ignore = near.close(ignored);
    std::ignore = far.next_layer().close(ignored);
  }

  std::string explain(const boost::system::error_code& error) {
    if (SSL_get_verify_result(far.native_handle()) != X509_V_OK)
      return "its certificate is not of this cluster";
    return error == asio::error::operation_aborted ? "it does not answer" : error.message();
  }

  Unix::socket near;
  ssl::stream<tcp::socket> far;
  asio::steady_timer deadline;
};

using TunnelPtr = std::shared_ptr<Tunnel>;

ssl::context make_tls(const std::string& file) try {
  ssl::context tls(ssl::context::tlsv13);
  tls.use_certificate_file(file, ssl::context::pem);
  tls.use_private_key_file(file, ssl::context::pem);
  tls.load_verify_file(file);
  tls.set_verify_mode(ssl::verify_peer | ssl::verify_fail_if_no_peer_cert);
  SSL_CTX_set_num_tickets(tls.native_handle(), 0);
  SSL_CTX_set_mode(tls.native_handle(), SSL_MODE_NO_AUTO_CHAIN);  // See kv_password_in().
  return tls;
} catch (const boost::system::system_error& error) {
  throw std::runtime_error(fmt::format("cannot use {}: {}", file, error.code().message()));
}

void tune(tcp::socket& socket, std::chrono::milliseconds timeout) {
  const auto set = [&](int level, int option, int value) {
    setsockopt(socket.native_handle(), level, option, &value, sizeof(value));
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 1);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(timeout.count()));
}

template <class Stream>
awaitable<msg::Dial> read_dial(Stream& stream) {
  DialLength length{};
  co_await asio::async_read(stream, asio::buffer(length), use_awaitable);
  std::string bytes(bytes_after(length), '\0');
  co_await asio::async_read(stream, asio::buffer(bytes), use_awaitable);
  msg::Dial dial;
  dial.ParseFromString(bytes);
  co_return dial;
}

// Ends only by an error.
template <class From, class To>
awaitable<void> copy(From& from, To& to) {
  std::vector<char> bytes(16 << 10);  // One record of TLS.
  while (true) {
    const std::size_t size = co_await from.async_read_some(asio::buffer(bytes), use_awaitable);
    co_await asio::async_write(to, asio::buffer(bytes, size), use_awaitable);
  }
}

}  // namespace

class Tunnels::Service {
 public:
  explicit Service(TunnelSettings settings)
      : settings_(std::move(settings)), tls_(make_tls(settings_.certificate_file)) {}

  void start(const msg::Process& node, const std::filesystem::path& socket_folder, int socket) {
    node_ = node;
    sockets_.emplace(socket_folder);
    asio::co_spawn(io_, take_from_afar({io_, tcp::v4(), socket}), asio::detached);
    asio::co_spawn(io_, take_from_here({io_, Unix(), sockets_->listen_for_tunnels()}), asio::detached);
    std::thread thread([this] { io_.run(); });
    pthread_setname_np(thread.native_handle(), "baton-tunnels");
    thread.detach();
  }

 private:
  awaitable<void> take_from_here(Unix::acceptor acceptor) {
    while (true) {
      const auto tunnel = std::make_shared<Tunnel>(io_, tls_);
      co_await accept(acceptor, tunnel->near);
      run(tunnel, dial_out(tunnel));
    }
  }

  awaitable<void> take_from_afar(tcp::acceptor acceptor) {
    while (true) {
      const auto tunnel = std::make_shared<Tunnel>(io_, tls_);
      co_await accept(acceptor, tunnel->far.next_layer());
      run(tunnel, let_in(tunnel));
    }
  }

  // It fails while the process is out of descriptors.
  template <class Acceptor, class Socket>
  awaitable<void> accept(Acceptor& acceptor, Socket& socket) {
    boost::system::error_code error;
    while (true) {
      co_await acceptor.async_accept(socket, asio::redirect_error(use_awaitable, error));
      if (!error) co_return;
      asio::steady_timer pause(io_, 100ms);
      co_await pause.async_wait(use_awaitable);
    }
  }

  // However that ends, so does the tunnel.
  void run(const TunnelPtr& tunnel, awaitable<void> work) {
    asio::co_spawn(io_, std::move(work), [tunnel](const std::exception_ptr&) { tunnel->close(); });
  }

  awaitable<void> dial_out(TunnelPtr tunnel) {
    const msg::Dial dial = co_await read_dial(tunnel->near);
    const std::string address =
        is_on_worker(dial.to()) ? dial.to().node_address() : settings_.front_node_address;
    try {
      co_await connect(tunnel, address);
      const std::string bytes = frame(dial);
      co_await asio::async_write(tunnel->far, asio::buffer(bytes), use_awaitable);
    } catch (const boost::system::system_error& error) {
      complain(address, tunnel->explain(error.code()));
      co_return;
    }
    run(tunnel, copy(tunnel->near, tunnel->far));
    try {
      co_await copy(tunnel->far, tunnel->near);
    } catch (const boost::system::system_error& error) {
      // In TLS 1.3, a client hears only now that its certificate was refused.
      if (error.code().category() == asio::error::get_ssl_category())
        complain(address, tunnel->explain(error.code()));
    }
  }

  awaitable<void> connect(TunnelPtr tunnel, std::string address) {
    const std::size_t colon = address.rfind(':');
    const std::string host = address.substr(0, colon);
    const std::string port = address.substr(colon + 1);
    tcp::resolver resolver(io_);
    const auto endpoints = co_await resolver.async_resolve(tcp::v4(), host, port, use_awaitable);
    tcp::socket& socket = tunnel->far.next_layer();
    socket.open(tcp::v4());
    tune(socket, settings_.timeout);
    close_unless_ready_in_time(tunnel);
    co_await socket.async_connect(endpoints.begin()->endpoint(), use_awaitable);
    co_await tunnel->far.async_handshake(ssl::stream_base::client, use_awaitable);
    tunnel->deadline.cancel();
  }

  awaitable<void> let_in(TunnelPtr tunnel) {
    const std::string stranger = tunnel->far.next_layer().remote_endpoint().address().to_string();
    tune(tunnel->far.next_layer(), settings_.timeout);
    close_unless_ready_in_time(tunnel);
    count_as_handshake(tunnel);
    try {
      co_await tunnel->far.async_handshake(ssl::stream_base::server, use_awaitable);
    } catch (const boost::system::system_error& error) {
      if (Clock::now() >= next_refusal_logged_) {
        spdlog::warn("refused a connection from {}: {}", stranger, tunnel->explain(error.code()));
        next_refusal_logged_ = Clock::now() + complaint_interval;
      }
      co_return;
    }
    const msg::Dial dial = co_await read_dial(tunnel->far);
    tunnel->deadline.cancel();
    if (!reaches(node_of(dial.to()), node_) || !claim(dial, tunnel)) co_return;
    const std::optional<int> socket = sockets_->connect_to(dial.to());
    if (!socket) co_return;
    tunnel->near.assign(Unix(), *socket);
    run(tunnel, copy(tunnel->near, tunnel->far));
    co_await copy(tunnel->far, tunnel->near);
  }

  static void close_unless_ready_in_time(const TunnelPtr& tunnel) {
    tunnel->deadline.expires_after(handshake_time);
    tunnel->deadline.async_wait([weak = std::weak_ptr(tunnel)](boost::system::error_code cancelled) {
      if (const TunnelPtr late = weak.lock(); late && !cancelled) late->close();
    });
  }

  void count_as_handshake(const TunnelPtr& tunnel) {
    handshakes_.remove_if([](const auto& weak) { return weak.expired() || weak.lock()->near.is_open(); });
    handshakes_.push_back(tunnel);
    if (handshakes_.size() <= most_handshakes) return;
    handshakes_.front().lock()->close();
    handshakes_.pop_front();
  }

  // A worker dials again as soon as it has lost its link, which may be before this end knows. CAF cannot have
  // two connections to one peer, so both are closed, and the next try finds the way clear.
  bool claim(const msg::Dial& dial, const TunnelPtr& tunnel) {
    std::erase_if(claims_, [](const auto& claim) { return claim.second.expired(); });
    const std::string key =
        fmt::format("{}{}.{}", dial.from().SerializeAsString(), dial.to().name(), dial.to().counter());
    const auto [claim, is_new] = claims_.try_emplace(key, tunnel);
    if (!is_new) claim->second.lock()->close();
    return is_new;
  }

  // A worker tries every second, so each complaint is logged only now and then.
  void complain(const std::string& address, const std::string& why) {
    const std::string line = fmt::format("cannot reach the node at {}: {}", address, why);
    Clock::time_point& next = next_complaints_[line];
    if (Clock::now() < next) return;
    next = Clock::now() + complaint_interval;
    spdlog::warn(line);
  }

  TunnelSettings settings_;
  asio::io_context io_{1};
  ssl::context tls_;
  msg::Process node_;
  std::optional<SocketFolder> sockets_;
  std::list<std::weak_ptr<Tunnel>> handshakes_;
  std::map<std::string, std::weak_ptr<Tunnel>> claims_;
  std::map<std::string, Clock::time_point> next_complaints_;
  Clock::time_point next_refusal_logged_;
};

Tunnels::Tunnels(TunnelSettings settings) : service_(std::make_unique<Service>(std::move(settings))) {}

Tunnels::~Tunnels() = default;

void Tunnels::start(const msg::Process& node, const std::filesystem::path& socket_folder, int socket) {
  service_->start(node, socket_folder, socket);
}

}  // namespace baton::actors
