#include "actors/runtime/tunnels.hpp"

#include <netinet/tcp.h>
#include <pthread.h>
#include <spdlog/spdlog.h>

#include <list>
#include <map>
#include <set>
#include <thread>

#include "actors/protocol/addresses.hpp"
#include "actors/runtime/dial.hpp"
#include "actors/runtime/kv_relay.hpp"
#include "actors/runtime/node_certificate.hpp"
#include "actors/runtime/socket_folder.hpp"
#include "actors/runtime/tunnel.hpp"

namespace baton::actors {
namespace {

namespace ssl = asio::ssl;
using namespace std::chrono_literals;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;
using Unix = asio::local::stream_protocol;
using Clock = std::chrono::steady_clock;
using TunnelPtr = std::shared_ptr<Tunnel>;

// With more handshakes under way than this, the oldest are closed. So peers that connect and stay silent
// cannot keep a real node out.
constexpr std::size_t most_handshakes = 256;
constexpr auto handshake_time = 10s;
constexpr auto complaint_interval = 60s;

// How long a tunnel stays open after its peer's certificate has lost our trust, while the peer is asked for a
// newer certificate.
constexpr int most_seconds_in_doubt = 5;
constexpr int most_ends_in_a_dial = 3000;  // Each end takes 19 bytes, and a Dial has at most 65,535.
constexpr auto expiry_warning_time = std::chrono::days(30);

std::string explain(Tunnel& tunnel, const boost::system::error_code& error) {
  const long verdict = SSL_get_verify_result(tunnel.far.native_handle());
  if (verdict == X509_V_ERR_CERT_HAS_EXPIRED) return "its certificate has expired";
  if (verdict != X509_V_OK) return "its certificate is not of this cluster";
  return error == asio::error::operation_aborted ? "it does not answer" : error.message();
}

std::string secret_of(SSL* session) {
  constexpr std::string_view label = "EXPORTER-baton-tunnel";
  std::string secret(16, '\0');
  auto* bytes = reinterpret_cast<unsigned char*>(secret.data());
  if (SSL_export_keying_material(session, bytes, secret.size(), label.data(), label.size(), nullptr, 0, 0) !=
      1)
    throw std::runtime_error("a TLS session has no secret");
  return secret;
}

// The two ends of a tunnel have different names. Otherwise a peer could give this node's address as its own,
// and this node would then answer its own request for proof.
std::string own_end(const Tunnel& tunnel) {
  return tunnel.secret + (tunnel.was_dialled_here ? 'd' : 'a');
}

std::string other_end(const Tunnel& tunnel) {
  return tunnel.secret + (tunnel.was_dialled_here ? 'a' : 'd');
}

void tune(tcp::socket& socket, std::chrono::milliseconds timeout) {
  const auto set = [&](int level, int option, int value) {
    setsockopt(socket.native_handle(), level, option, &value, sizeof(value));
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);  // connect() picks the port, and can reuse one for each peer.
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

awaitable<void> write_dial(Tunnel& tunnel, const msg::Dial& dial) {
  const std::string bytes = frame(dial);
  co_await asio::async_write(tunnel.far, asio::buffer(bytes), use_awaitable);
}

}  // namespace

class Tunnels::Service {
 public:
  explicit Service(TunnelSettings settings)
      : settings_(std::move(settings)),
        first_text_(CertificateFile::read_text(settings_.certificate_file)),
        certificate_(first_text_, settings_.certificate_file) {}

  void start(const msg::Process& node, const std::filesystem::path& socket_folder, int socket) {
    node_ = node;
    sockets_.emplace(socket_folder);
    tcp::acceptor acceptor(io_, tcp::v4(), socket);
    own_address_ = acceptor.local_endpoint().address();
    asio::co_spawn(io_, take_from_afar(std::move(acceptor)), asio::detached);
    asio::co_spawn(io_, take_from_here({io_, Unix(), sockets_->listen_for_tunnels()}), asio::detached);
    asio::co_spawn(io_, check_certificates(), asio::detached);
    start_thread("baton-tunnels", [this] { io_.run(); });
    start_thread("baton-certs", [this] { watch_file(); });
  }

 private:
  static void start_thread(const char* name, std::function<void()> body) {
    std::thread thread(std::move(body));
    pthread_setname_np(thread.native_handle(), name);
    thread.detach();
  }

  TunnelPtr new_tunnel() { return std::make_shared<Tunnel>(io_, certificate_.new_session()); }

  awaitable<void> take_from_here(Unix::acceptor acceptor) {
    while (true) {
      Unix::socket socket(io_);
      co_await accept(acceptor, socket);
      const TunnelPtr tunnel = new_tunnel();
      tunnel->near = std::move(socket);
      tunnel->run(dial_out(tunnel));
    }
  }

  awaitable<void> take_from_afar(tcp::acceptor acceptor) {
    while (true) {
      tcp::socket socket(io_);
      co_await accept(acceptor, socket);
      const TunnelPtr tunnel = new_tunnel();
      tunnel->far.next_layer() = std::move(socket);
      tunnel->run(let_in(tunnel));
    }
  }

  // Tries again after an error, because accepting fails while the process is out of descriptors.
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

  const std::string& address_of(const msg::Process& process) const {
    return is_on_first_node(process) ? settings_.first_node_address : process.node_address();
  }

  awaitable<void> dial_out(TunnelPtr tunnel) {
    const msg::Dial dial = co_await read_dial(tunnel->near);
    tunnel->peer_address = address_of(dial.to());
    try {
      co_await connect(tunnel);
      co_await write_dial(*tunnel, dial);
    } catch (const boost::system::system_error& error) {
      complain(*tunnel, error.code());
      co_return;
    }
    tunnel->deadline.cancel();
    open_.push_back(tunnel);
    try {
      co_await carry(tunnel, dial);
    } catch (const boost::system::system_error& error) {
      // In TLS 1.3, a client hears only now that its certificate was refused.
      if (!dial.is_for_kv() && error.code().category() == asio::error::get_ssl_category())
        complain(*tunnel, error.code());
    }
  }

  // The caller cancels the deadline.
  awaitable<void> connect(TunnelPtr tunnel) {
    const std::size_t colon = tunnel->peer_address.rfind(':');
    const std::string host = tunnel->peer_address.substr(0, colon);
    const std::string port = tunnel->peer_address.substr(colon + 1);
    tcp::resolver resolver(io_);
    const auto endpoints = co_await resolver.async_resolve(tcp::v4(), host, port, use_awaitable);
    tcp::socket& socket = tunnel->far.next_layer();
    socket.open(tcp::v4());
    tune(socket, settings_.timeout);
    socket.bind(tcp::endpoint(own_address_, 0));
    close_unless_ready_in_time(tunnel);
    co_await socket.async_connect(endpoints.begin()->endpoint(), use_awaitable);
    tunnel->was_dialled_here = true;
    co_await shake_hands(*tunnel);
  }

  static awaitable<void> shake_hands(Tunnel& tunnel) {
    const auto side = tunnel.was_dialled_here ? ssl::stream_base::client : ssl::stream_base::server;
    co_await tunnel.far.async_handshake(side, use_awaitable);
    tunnel.peer_certificates = certificates_shown_in(tunnel.far.native_handle());
    tunnel.secret = secret_of(tunnel.far.native_handle());
  }

  awaitable<void> let_in(TunnelPtr tunnel) {
    const std::string stranger = tunnel->far.next_layer().remote_endpoint().address().to_string();
    tune(tunnel->far.next_layer(), settings_.timeout);
    close_unless_ready_in_time(tunnel);
    count_as_handshake(tunnel);
    try {
      co_await shake_hands(*tunnel);
    } catch (const boost::system::system_error& error) {
      if (Clock::now() >= next_refusal_logged_) {
        spdlog::warn("refused a connection from {}: {}", stranger, explain(*tunnel, error.code()));
        next_refusal_logged_ = Clock::now() + complaint_interval;
      }
      co_return;
    }
    const msg::Dial dial = co_await read_dial(tunnel->far);
    if (!dial.tunnel_ends().empty()) {
      const msg::Dial answer = ends_held_here(dial);
      co_await write_dial(*tunnel, answer);
      co_return;
    }
    tunnel->deadline.cancel();
    if (!reaches(node_of(dial.to()), node_) || (!dial.is_for_kv() && !claim(dial, tunnel))) co_return;
    const std::optional<int> socket =
        sockets_->connect_to(dial.to(), dial.is_for_kv() ? Channel::kv : Channel::actors);
    if (!socket) co_return;
    tunnel->near.assign(Unix(), *socket);
    tunnel->peer_address = address_of(dial.from());
    open_.push_back(tunnel);
    co_await carry(tunnel, dial);
  }

  awaitable<void> carry(TunnelPtr tunnel, const msg::Dial& dial) {
    if (dial.is_for_kv()) {
      co_await relay_.carry(*tunnel);
    } else {
      tunnel->run(copy_bytes(tunnel->near, tunnel->far));
      co_await copy_bytes(tunnel->far, tunnel->near);
    }
  }

  // Runs on its own thread, since the file may be on a network file system that stalls.
  [[noreturn]] void watch_file() {
    std::string text = first_text_;
    for (std::string last_complaint;; std::this_thread::sleep_for(1s)) {
      try {
        std::string latest = CertificateFile::read_text(settings_.certificate_file);
        if (latest == text) continue;
        text = std::move(latest);
        asio::post(io_, [this, next = NodeCertificate(text, settings_.certificate_file)] {
          certificate_ = next;
          next_expiry_warning_ = {};
          spdlog::info("now using the certificate in {}, which is valid until {}",
                       settings_.certificate_file.string(), date_of(certificate_.expiry()));
        });
        last_complaint.clear();
      } catch (const std::runtime_error& error) {
        if (std::exchange(last_complaint, error.what()) != error.what())
          spdlog::warn("the certificate in use stays: {}", error.what());
      }
    }
  }

  awaitable<void> check_certificates() {
    asio::steady_timer pause(io_);
    while (true) {
      warn_of_expiry();
      check_peers();
      pause.expires_after(1s);
      co_await pause.async_wait(use_awaitable);
    }
  }

  void warn_of_expiry() {
    const WallTime now = wall_time();
    if (now + expiry_warning_time < certificate_.expiry() || now < next_expiry_warning_) return;
    next_expiry_warning_ = now + std::chrono::days(1);
    spdlog::warn("the certificate in {} is valid only until {}; replace it with `baton certs --renew`",
                 settings_.certificate_file.string(), date_of(certificate_.expiry()));
  }

  std::vector<TunnelPtr> open_tunnels() {
    std::vector<TunnelPtr> tunnels;
    for (const std::weak_ptr<Tunnel>& weak : open_) {
      if (TunnelPtr tunnel = weak.lock()) tunnels.push_back(std::move(tunnel));
    }
    open_.assign(tunnels.begin(), tunnels.end());
    return tunnels;
  }

  void check_peers() {
    std::map<std::string, msg::Dial> questions;  // By the peer's address.
    std::set<std::string> cut_off;
    for (const TunnelPtr& tunnel : open_tunnels()) {
      if (certificate_.trusts(tunnel->peer_certificates)) {
        tunnel->seconds_in_doubt = 0;
      } else if (++tunnel->seconds_in_doubt > most_seconds_in_doubt) {
        tunnel->close();
        cut_off.insert(tunnel->peer_address);
      } else if (msg::Dial& question = questions[tunnel->peer_address];
                 question.tunnel_ends_size() < most_ends_in_a_dial) {
        question.add_tunnel_ends(other_end(*tunnel));
      }
    }
    for (const std::string& address : cut_off)
      spdlog::warn("cut off a node that gave its address as {}: its certificate has expired or was revoked",
                   address);
    for (auto& [address, question] : questions) {
      const TunnelPtr call = new_tunnel();
      call->peer_address = address;
      call->run(ask_for_proof(call, std::move(question)));
    }
  }

  // Each tunnel whose other end the peer proves to hold is from now on judged by the certificates that the
  // peer showed in this call.
  awaitable<void> ask_for_proof(TunnelPtr call, msg::Dial question) {
    co_await connect(call);
    co_await write_dial(*call, question);
    const msg::Dial answer = co_await read_dial(call->far);
    const std::set<std::string> proven(answer.tunnel_ends().begin(), answer.tunnel_ends().end());
    for (const TunnelPtr& tunnel : open_tunnels()) {
      if (proven.contains(other_end(*tunnel))) tunnel->peer_certificates = call->peer_certificates;
    }
  }

  msg::Dial ends_held_here(const msg::Dial& question) {
    const std::set<std::string> asked(question.tunnel_ends().begin(), question.tunnel_ends().end());
    msg::Dial answer;
    for (const TunnelPtr& tunnel : open_tunnels()) {
      if (asked.contains(own_end(*tunnel))) answer.add_tunnel_ends(own_end(*tunnel));
    }
    return answer;
  }

  static void close_unless_ready_in_time(const TunnelPtr& tunnel) {
    tunnel->deadline.expires_after(handshake_time);
    tunnel->deadline.async_wait([weak = std::weak_ptr(tunnel)](boost::system::error_code cancelled) {
      if (const TunnelPtr late = weak.lock(); late && !cancelled) late->close();
    });
  }

  void count_as_handshake(const TunnelPtr& tunnel) {
    handshakes_.remove_if([](const std::weak_ptr<Tunnel>& weak) {
      const TunnelPtr earlier = weak.lock();
      return !earlier || !earlier->peer_certificates.empty();
    });
    handshakes_.push_back(tunnel);
    if (handshakes_.size() <= most_handshakes) return;
    handshakes_.front().lock()->close();
    handshakes_.pop_front();
  }

  // A worker dials again as soon as it has lost its link, which may be before this node has noticed. CAF
  // cannot have two connections to one peer, so both the old and the new tunnel are closed, and the worker's
  // next try succeeds.
  bool claim(const msg::Dial& dial, const TunnelPtr& tunnel) {
    std::erase_if(claims_, [](const auto& claim) { return claim.second.expired(); });
    const std::string key =
        fmt::format("{}{}.{}", dial.from().SerializeAsString(), dial.to().name(), dial.to().counter());
    const auto [claim, is_new] = claims_.try_emplace(key, tunnel);
    if (!is_new) claim->second.lock()->close();
    return is_new;
  }

  // A worker tries every second, so each complaint is logged only now and then.
  void complain(Tunnel& tunnel, const boost::system::error_code& error) {
    const std::string line =
        fmt::format("cannot reach the node at {}: {}", tunnel.peer_address, explain(tunnel, error));
    Clock::time_point& next = next_complaints_[line];
    if (Clock::now() < next) return;
    next = Clock::now() + complaint_interval;
    spdlog::warn(line);
  }

  TunnelSettings settings_;
  asio::io_context io_{1};
  const std::string first_text_;  // The certificate file's text at the start.
  NodeCertificate certificate_;
  WallTime next_expiry_warning_;
  msg::Process node_;
  asio::ip::address own_address_;
  KvRelay relay_;
  std::vector<std::weak_ptr<Tunnel>> open_;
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
