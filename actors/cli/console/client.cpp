#include "actors/cli/console/client.hpp"

#include <unistd.h>

namespace baton::actors {
namespace {

msg::Process client_of(const msg::Process& node) {
  msg::Process client = node;
  client.set_name("console-client");
  client.set_counter(getpid());
  return client;
}

}  // namespace

ConsoleClient::ConsoleClient(const config::Config& config, const msg::Process& node,
                             const std::filesystem::path& socket_folder)
    : self_(client_of(node), "console-client"),
      runtime_(self_.address.process(), socket_folder),
      outbox_(runtime_.outbox(self_.address)),
      surveyor_(runtime_.outbox(self_.address), monitor::surveys_for(config, node)) {
  runtime_.attach(self_, surveyor_);
}

msg::Survey ConsoleClient::survey(const std::string& inspect) {
  const auto promise = std::make_shared<std::promise<msg::Survey>>();
  std::future<msg::Survey> answer = promise->get_future();
  surveyor_.ask([promise](const msg::Survey& survey) { promise->set_value(survey); }, inspect);
  if (answer.wait_for(std::chrono::seconds(5)) != std::future_status::ready) {
    surveyor_.give_up();
    throw std::runtime_error("`baton up` does not answer: it is still loading the model, frozen, or gone");
  }
  return answer.get();
}

// Each question has a reply address of its own, so that a late answer is not taken for the answer to the next
// question.
msg::SegmentCopy ConsoleClient::fetch(const msg::Process& node, msg::FetchSegment fetch) {
  const Ref<Accepts<msg::SegmentCopy>> tray(outbox_->process(), "tray/" + std::to_string(trays_.size()));
  std::future<msg::SegmentCopy> answer = trays_.emplace_back().answer.get_future();
  runtime_.attach(tray, trays_.back());
  *fetch.mutable_reply_to() = tray.address;
  outbox_->send(archive(node), std::move(fetch));
  if (answer.wait_for(std::chrono::seconds(30)) != std::future_status::ready)
    throw std::runtime_error("it does not answer");
  return answer.get();
}

}  // namespace baton::actors
