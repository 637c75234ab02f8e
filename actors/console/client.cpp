#include "actors/console/client.hpp"

#include <unistd.h>

#include "actors/protocol.hpp"

namespace baton::actors {
namespace {

msg::Process client_of(const msg::Process& node) {
  msg::Process client = node;
  client.set_name("console-client");
  client.set_counter(getpid());
  return client;
}

}  // namespace

ConsoleClient::ConsoleClient(const msg::Process& node, const std::filesystem::path& socket_folder)
    : self_(client_of(node), "console-client"),
      runtime_(self_.address.process(), socket_folder),
      outbox_(runtime_.outbox(self_.address)) {
  runtime_.attach(self_, *this);
}

msg::Survey ConsoleClient::survey() {
  std::unique_lock lock(mutex_);
  answer_.reset();
  outbox_->send(console(outbox_->process()), msg::TakeSurvey());
  if (!answered_.wait_for(lock, std::chrono::seconds(5), [this] { return answer_.has_value(); })) {
    throw std::runtime_error("`baton up` does not answer: it is still loading the model, frozen, or gone");
  }
  return *answer_;
}

void ConsoleClient::on(const msg::Survey& survey) {
  const std::scoped_lock lock(mutex_);
  answer_ = survey;
  answered_.notify_all();
}

}  // namespace baton::actors
