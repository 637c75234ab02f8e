// Wraps a core, a plain class with no clock, thread, socket or randomness, so that any host can run it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <typeindex>

#include "actors/runtime/context.hpp"

namespace baton::actors {

// Besides these, a core has `void on(Context&, const M&)` for each M in its inbox.
template <class Core>
concept IsCore = requires(Core core, const Core fixed) {
  typename Core::Inbox;
  core.restore(fixed.snapshot());
  { fixed.summary() } -> std::same_as<msg::Summary>;
};

class Actor {
 public:
  virtual ~Actor() = default;

  virtual std::type_index inbox() const = 0;

  // Ignores a message that is not in the inbox, such as the Start that hosts offer to every actor.
  virtual void receive(Context& context, const Message& message) = 0;

  virtual MessagePtr snapshot() const = 0;

  // Replaces the core with a new one that knows only its settings and this snapshot.
  virtual void restore(const Message& snapshot) = 0;

  virtual msg::Summary summary() const = 0;
};

template <IsCore Core>
class CoreActor final : public Actor {
 public:
  using Make = std::function<void(std::optional<Core>&)>;

  explicit CoreActor(Make make) : make_(std::move(make)) { make_(core_); }

  std::type_index inbox() const override { return typeid(typename Core::Inbox); }

  void receive(Context& context, const Message& message) override {
    if (Core::Inbox::dispatch(message, [&](const auto& typed) { core_->on(context, typed); })) return;
    Accepts<msg::Describe>::dispatch(message, [&](const msg::Describe& ask) { describe(context, ask); });
  }

  MessagePtr snapshot() const override { return std::make_shared<State>(core_->snapshot()); }

  void restore(const Message& snapshot) override {
    make_(core_);
    core_->restore(dynamic_cast<const State&>(snapshot));
  }

  msg::Summary summary() const override { return core_->summary(); }

 private:
  using State = decltype(std::declval<Core>().snapshot());

  void describe(Context& context, const msg::Describe& ask) const {
    msg::Description description;
    description.set_survey(ask.survey());
    *description.mutable_summary() = summary();
    context.send(Ref<Accepts<msg::Description>>(context.sender()), std::move(description));
  }

  Make make_;
  std::optional<Core> core_;
};

template <IsCore Core, class... Settings>
std::unique_ptr<Actor> make_actor(Settings... settings) {
  return std::make_unique<CoreActor<Core>>([=](std::optional<Core>& core) { core.emplace(settings...); });
}

}  // namespace baton::actors
