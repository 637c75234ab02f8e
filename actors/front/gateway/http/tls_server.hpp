// What the TLS connections of one port share: the certificate in force, and the threads for handshakes.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <utility>

#include "actors/front/gateway/http/cluster.hpp"
#include "actors/front/gateway/http/shared_text.hpp"
#include "actors/front/gateway/http/tls_session.hpp"
#include "actors/front/gateway/http/worker_pool.hpp"

namespace baton::http {

// Lives on the I/O thread, which `post` reaches.
class TlsServer {
 public:
  // `pair` is a TlsPair, joined, that its writer has checked.
  TlsServer(std::shared_ptr<SharedText> pair, std::size_t threads, Post post)
      : pair_(std::move(pair)), post_(std::move(post)), workers_(threads, SIZE_MAX) {}

  std::shared_ptr<TlsSession> new_session() {
    if (const auto text = pair_->take_if_new())
      context_ = std::make_unique<TlsContext>(TlsPair::split(*text));
    return std::make_shared<TlsSession>(*context_);
  }

  // A signature takes up to milliseconds, so a burst of new clients on the I/O thread would hold up every
  // stream. The session must be left alone until `done` is called. A session that is dropped first costs
  // nothing, and gets no call. Each connection has one such job at most, which bounds the backlog.
  void decrypt_on_worker(const std::weak_ptr<TlsSession>& session, std::string bytes,
                         std::function<void(const TlsSession::Decrypted&)> done) {
    std::ignore = workers_.try_run([this, session, bytes = std::move(bytes), done = std::move(done)] {
      if (const auto held = session.lock()) post_([done, result = held->decrypt(bytes)] { done(result); });
    });
  }

 private:
  std::shared_ptr<SharedText> pair_;
  std::unique_ptr<TlsContext> context_;
  Post post_;
  WorkerPool workers_;
};

}  // namespace baton::http
