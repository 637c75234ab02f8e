// A context for testing one core by itself. It keeps what the core sends, and only the test moves its time.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <vector>

#include "actors/runtime/actor.hpp"

namespace baton::actors {

class KeptMessages final : public Context {
 public:
  const msg::Address& self() const override { return address_; }
  const msg::Address& sender() const override { return sender_; }
  Time now() const override { return now_; }
  std::uint64_t random() override { return 0; }
  void set_alarm(std::optional<Time>) override {}
  void watch(const msg::Process&) override {}
  void spawn(const std::string&, std::unique_ptr<Actor>) override {}
  void stop() override {}
  void log(Severity, std::string_view) override {}

  msg::Address& mutable_sender() { return sender_; }
  void advance(Duration time) { now_ += time; }

  // The one message that was sent, or null if it has another type.
  template <class M>
  const M* only() const {
    REQUIRE(sent_.size() == 1);
    return dynamic_cast<const M*>(sent_.front().get());
  }

  template <class M>
  const M& first() const {
    for (const MessagePtr& message : sent_) {
      if (const auto* found = dynamic_cast<const M*>(message.get())) return *found;
    }
    FAIL("no such message was sent");
    return M::default_instance();
  }

  template <class M>
  auto count() const {
    return std::ranges::count_if(
        sent_, [](const MessagePtr& message) { return dynamic_cast<const M*>(message.get()) != nullptr; });
  }

 private:
  void post(const msg::Address&, MessagePtr message) override { sent_.push_back(std::move(message)); }

  Time now_{};
  msg::Address address_;
  msg::Address sender_;
  std::vector<MessagePtr> sent_;
};

}  // namespace baton::actors
