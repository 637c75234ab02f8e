// Actor wraps a core, which is a plain class with no clock, thread, socket or randomness, so that any runtime
// (production, the simulator or the replayer) can run it.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "actors/runtime/context.hpp"
#include "actors/runtime/redact.hpp"

namespace baton::actors {

// Besides these members, a core has `void on(Context&, const M&)` for each M in its inbox.
template <class Core>
concept IsCore = requires(Core core, const Core fixed) {
  typename Core::Inbox;
  core.restore(fixed.snapshot());
  { fixed.summary() } -> std::same_as<msg::Summary>;
};

// Whether a message's type is in some inbox. Any thread may call it.
using InboxTest = bool (*)(const Message&);

class Actor {
 public:
  virtual ~Actor() = default;

  virtual InboxTest inbox() const = 0;

  // Ignores a message that is not in the inbox, such as the Start that a runtime offers to every actor.
  virtual void receive(Context& context, const Message& message) = 0;

  virtual MessagePtr snapshot() const = 0;

  // Replaces the core with a new one that knows only its settings and this snapshot.
  virtual void restore(const Message& snapshot) = 0;

  virtual msg::Summary summary() const = 0;
};

// A runtime calls this to answer the console's Describe. The core never sees that message.
inline void describe(const Actor& actor, Context& context, const msg::Describe& ask, msg::Traffic traffic) {
  msg::Description description;
  description.set_survey(ask.survey());
  *description.mutable_summary() = actor.summary();
  traffic.set_now(context.now().count());
  *description.mutable_traffic() = std::move(traffic);
  if (ask.with_state()) {
    const MessagePtr state = actor.snapshot();
    description.set_state_type(state->GetTypeName());
    description.set_state(serialize_redacted(*state));
  }
  context.send(Ref<Accepts<msg::Description>>(context.sender()), std::move(description));
}

// A hook between a runtime and its actors, which records what the actors do. Every call comes from the
// actors' thread.
class TurnRecorder {
 public:
  virtual ~TurnRecorder() = default;
  // Delivers the message to the actor. The actor object stays alive until it calls stop().
  virtual void run_turn(Actor& actor, Context& context, const Message& message) = 0;
};

template <IsCore Core>
class CoreActor final : public Actor {
 public:
  using Make = std::function<void(std::optional<Core>&)>;

  explicit CoreActor(Make make) : make_(std::move(make)) { make_(core_); }

  InboxTest inbox() const override { return &Core::Inbox::holds; }

  void receive(Context& context, const Message& message) override {
    Core::Inbox::dispatch(message, [&](const auto& typed) { core_->on(context, typed); });
  }

  MessagePtr snapshot() const override { return std::make_shared<State>(core_->snapshot()); }

  void restore(const Message& snapshot) override {
    make_(core_);
    core_->restore(dynamic_cast<const State&>(snapshot));
  }

  msg::Summary summary() const override { return core_->summary(); }

 private:
  using State = decltype(std::declval<Core>().snapshot());

  Make make_;
  std::optional<Core> core_;
};

template <IsCore Core, class... Settings>
std::unique_ptr<Actor> make_actor(const Settings&... settings) {
  return std::make_unique<CoreActor<Core>>([=](std::optional<Core>& core) { core.emplace(settings...); });
}

}  // namespace baton::actors
