// Responds with a page that another thread will produce later.
#pragma once

#include <memory>
#include <utility>

#include "actors/front/gateway/http/event_loop.hpp"

namespace baton::http {

inline std::shared_ptr<Exchange> respond_later(const PageSource& source, const Post& post, Channel& channel) {
  struct Waiting final : Exchange {
    explicit Waiting(Channel& its_channel) : channel(&its_channel) {}
    void on_drained() override {}
    void on_hang_up() override { channel = nullptr; }

    Channel* channel;  // Null once the client has left.
  };

  const auto waiting = std::make_shared<Waiting>(channel);
  source([waiting, post](Page page) {
    post([waiting, page = std::move(page)] {
      if (waiting->channel != nullptr) send_page(*waiting->channel, page);
    });
  });
  return waiting;
}

}  // namespace baton::http
