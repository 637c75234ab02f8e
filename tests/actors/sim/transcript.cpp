#include "tests/actors/sim/transcript.hpp"

#include <fmt/format.h>

#include "actors/protocol/addresses.hpp"

namespace baton::sim {
namespace {

std::string name_of(const msg::Attempt& attempt) {
  return fmt::format("request={} attempt={}", attempt.request(), attempt.number());
}

std::string named(const google::protobuf::RepeatedField<std::int32_t>& pages, const char* name = "pages") {
  return pages.empty() ? "" : fmt::format(" {}={}", name, fmt::join(pages, ","));
}

template <class M>
std::string details_of(const M& message) {
  if constexpr (requires { message.attempt(); }) {
    return name_of(message.attempt());
  } else if constexpr (requires { message.header(); }) {
    return fmt::format("{} {}={}+{}", name_of(message.header().attempt()),
                       message.header().is_state() ? "state" : "tokens", message.header().first_token(),
                       message.header().tokens());
  } else {
    return fmt::format("{} prompt={}", name_of(message.job().attempt()), message.job().tokens().count());
  }
}

std::string details_of(const msg::OpenSequence& open) {
  return name_of(open.job().attempt()) + named(open.pages()) + named(open.state_pages(), "state");
}

std::string details_of(const msg::Tokens& tokens) {
  std::vector<std::string> all;
  for (const msg::Token& token : tokens.tokens())
    all.push_back(fmt::format("request={} round={} position={}", token.attempt().request(),
                              token.attempt().number(), token.position()));
  return fmt::to_string(fmt::join(all, ", "));
}

std::string details_of(const msg::RunStep& step) {
  std::vector<std::string> rows;
  for (const msg::Row& row : step.rows()) {
    rows.push_back(
        fmt::format("request={} tokens={}+{}", row.attempt().request(), row.first_position(), row.tokens()) +
        (row.max_drafts() > 0 ? fmt::format(" drafts={}", row.max_drafts()) : "") + named(row.new_pages()) +
        named(row.restore_from(), "restore") + named(row.save_to(), "save"));
  }
  return fmt::to_string(fmt::join(rows, ", "));
}

std::string details_of(const msg::CopyPages& copy) {
  return fmt::format("pages={} {} slots={}", fmt::join(copy.pages(), ","), copy.to_host() ? "to" : "from",
                     fmt::join(copy.slots(), ","));
}

std::string details_of(const msg::ReadPages& read) {
  return fmt::format("pages={}", read.slots_size());
}

using Detailed = Accepts<msg::CopyPages, msg::Admitted, msg::ReservePages, msg::PagesReserved, msg::Prefill,
                         msg::KvArrived, msg::StartDecode, msg::Release, msg::Tokens, msg::Preempted,
                         msg::HandoffFailed, msg::OpenSequence, msg::RunStep, msg::SequenceClosed,
                         msg::KvLanded, msg::StoreKv, msg::ReadPages>;

// Most messages are passed on once or more. This is the hop that a story shows.
bool is_telling(const msg::Address& from, const msg::Address& to, const std::string& type) {
  if (type == "OpenSequence" || type == "RunStep" || type == "CopyPages")
    return to.path().ends_with("/device");
  if (type == "Tokens") return to.path().ends_with("/http");
  if (type == "Token") return false;
  if (type == "GroupDown" || type == "HandoffFailed" || type == "Cancel") {
    return to.path().starts_with("front/room/");
  }
  return type != "StartDecode" || from.path().starts_with("front/room/");
}

}  // namespace

void Transcript::on_message(const msg::Address& from, const msg::Address& to, const Message& message) {
  const std::string& type = message.GetDescriptor()->name();
  if (!is_telling(from, to, type)) return;
  counts_[type] += 1;
  if (!shown_.contains(type)) return;
  std::string line = fmt::format("{:<32} {}", unique_path(to), type);
  Detailed::dispatch(message, [&](const auto& typed) { line += " " + details_of(typed); });
  add_line(line);
}

void Transcript::on_log(const msg::Address&, std::string_view line) {
  add_line(fmt::format("log: {}", line));
}

}  // namespace baton::sim
