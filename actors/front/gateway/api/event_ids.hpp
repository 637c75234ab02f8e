// Follows a resumable stream as it is rendered. It gives each event its id, and for a resumed stream says
// which events the client has already.
#pragma once

#include "actors/front/gateway/api/resumption.hpp"

namespace baton::http {

class EventIds {
 public:
  // Both must outlive this object.
  EventIds(const Resumption& resumption, const Cluster& cluster)
      : resumption_(resumption),
        cluster_(cluster),
        sent_(resumption.start()),
        rendered_(sent_.answers_size()) {}

  // Call one of these two for each token and for the end of each answer. True if the event that follows is
  // new.
  bool add_token(std::size_t index, model::Token token) {
    Position& rendered = rendered_[index];
    const Position& had = resumption_.start().answers(static_cast<int>(index));
    rendered.set_tokens(rendered.tokens() + 1);
    rendered.set_digest(resumption_.digest_after(rendered.digest(), token));
    if (rendered.tokens() == had.tokens() && rendered.digest() != had.digest()) has_diverged_ = true;
    return rendered.tokens() > had.tokens() && !had.is_closed();
  }

  bool close(std::size_t index, bool is_aborted) {
    const Position& had = resumption_.start().answers(static_cast<int>(index));
    rendered_[index].set_is_closed(true);
    if (rendered_[index].tokens() < had.tokens() && !is_aborted) has_diverged_ = true;
    return !had.is_closed();
  }

  // The tokens that were generated again are not those that the client has.
  bool has_diverged() const { return has_diverged_; }

  // Whether the token or the end that was just added is the client's last, and gives events that it lacks.
  bool lacks_some_of_last(std::size_t index) const {
    const Position& had = resumption_.start().answers(static_cast<int>(index));
    return resumption_.start().events_left() > 0 && rendered_[index].tokens() == had.tokens() &&
           rendered_[index].is_closed() == had.is_closed();
  }

  // Appends the events of this answer's latest token or of its end, each with its id. With `is_partly_new`,
  // only those that the client lacks. `group` keeps the answer's tokens.
  void write(std::string& out, std::string_view events, std::size_t index, std::uint32_t group,
             bool is_partly_new) {
    if (events.empty()) return;
    rendered_[index].set_group(group);
    *sent_.mutable_answers(static_cast<int>(index)) = rendered_[index];
    std::vector<std::string_view> each;
    for (; !events.empty(); events.remove_prefix(each.back().size()))
      each.push_back(events.substr(0, events.find("\n\n") + 2));
    std::size_t left = each.size();
    if (is_partly_new) left = std::min<std::size_t>(left, resumption_.start().events_left());
    for (const std::string_view event : std::span(each).last(left)) {
      sent_.set_events_left(--left);
      write(out, event);
    }
  }

  // The same for the usage, if there is such an event, and [DONE]. A client may get [DONE] twice.
  void write_last(std::string& out, std::string_view events) {
    if (events.empty()) return;
    const std::size_t done_at = events.rfind("data: [DONE]");
    const bool had_usage = sent_.has_usage();
    sent_.set_has_usage(true);
    if (done_at > 0 && !had_usage) write(out, events.substr(0, done_at));
    write(out, events.substr(done_at));
  }

 private:
  using Position = msg::EventId::Answer;

  void write(std::string& out, std::string_view event) {
    if (sent_.numerics() == 0) sent_.set_numerics(digest_of_numerics(cluster_.numerics_ids()));
    out += "id: " + resumption_.encode(sent_) + "\n";
    out += event;
  }

  const Resumption& resumption_;
  const Cluster& cluster_;
  msg::EventId sent_;
  std::vector<Position> rendered_;
  bool has_diverged_ = false;
};

}  // namespace baton::http
