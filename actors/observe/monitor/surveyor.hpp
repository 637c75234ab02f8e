// The Surveyor asks the console actor for surveys, from any process and any thread. Callers that ask at the
// same time share one survey.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "actors/protocol/addresses.hpp"
#include "config/config.hpp"

namespace baton::monitor {

// The Surveyor is an edge, and must live as long as its process.
class Surveyor {
 public:
  using Inbox = actors::Accepts<msg::Survey>;
  using Callback = std::function<void(const msg::Survey&)>;

  using Source = actors::Accepts<msg::TakeSurvey>;

  Surveyor(std::unique_ptr<actors::Outbox> outbox, actors::Ref<Source> source)
      : outbox_(std::move(outbox)), source_(std::move(source)) {}

  // Calls `then` with a survey that began after this call. `then` runs on the actors' thread, so it must not
  // block. False if too many callers are waiting.
  bool ask(Callback then, const std::string& inspect = {}) {
    const std::scoped_lock lock(mutex_);
    if (next_.size() == most_waiting) return false;
    next_.push_back(std::move(then));
    if (!inspect.empty()) next_ask_.add_inspect(inspect);
    if (current_.empty()) begin_next();
    return true;
  }

  // Drops all waiting callers. For when the node may never have received the request.
  void give_up() {
    const std::scoped_lock lock(mutex_);
    current_.clear();
    next_.clear();
  }

  void on(const msg::Survey& survey) {
    std::unique_lock lock(mutex_);
    const std::vector<Callback> answered = std::exchange(current_, {});
    if (!next_.empty()) begin_next();
    lock.unlock();
    for (const Callback& then : answered) then(survey);
  }

 private:
  static constexpr std::size_t most_waiting = 64;

  void begin_next() {
    current_ = std::exchange(next_, {});
    outbox_->send(source_, std::exchange(next_ask_, {}));
  }

  std::unique_ptr<actors::Outbox> outbox_;
  actors::Ref<Source> source_;
  std::mutex mutex_;
  std::vector<Callback> current_;
  std::vector<Callback> next_;
  msg::TakeSurvey next_ask_;
};

// Where a process of this node gets the widest survey that it can have.
inline actors::Ref<Surveyor::Source> surveys_for(const config::Config& config, const msg::Process& process) {
  const bool has_relay = config.has_uplink() && !config.is_worker();
  return actors::Ref<Surveyor::Source>(has_relay ? actors::survey_relay(process).address
                                                 : actors::console(process).address);
}

}  // namespace baton::monitor
