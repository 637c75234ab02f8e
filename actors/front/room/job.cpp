#include "actors/front/room/job.hpp"

#include "messages/content.hpp"
#include "messages/ids.hpp"

namespace baton::actors {
namespace {

// Whether the request's page keys were hashed for this group's numerics. An empty list means that all groups
// are on one host, where the cache secret itself covers the numerics that the node started with.
bool keys_stand_for(const msg::Submit& request, const msg::Group& group) {
  const std::string listed = " " + request.numerics_ids() + " ";
  if (request.numerics_ids().empty()) return !group.shape().has_new_numerics();
  return listed.find(" " + group.shape().numerics_id() + " ") != std::string::npos;
}

msg::Recipient recipient_of(const msg::RoomState& room) {
  const msg::Submit& request = room.request();
  msg::Recipient recipient;
  *recipient.mutable_gateway() = request.gateway();
  recipient.set_request(request.request());
  recipient.set_round(request.round());
  recipient.set_position(room.emitted().count());
  if (room.failures() > 0) recipient.set_report_position(room.emitted_at_failure() + tokens_that_clear - 1);
  recipient.set_keep_as(request.keep_as());
  if (!request.keep_as().empty()) *recipient.mutable_emitted() = room.emitted();
  return recipient;
}

}  // namespace

msg::Job job_of(const msg::RoomState& room, int cached_tokens,
                std::initializer_list<const msg::Group*> computed_by) {
  auto job = msg::about<msg::Job>(room.attempt());
  *job.mutable_tokens() = room.request().prompt();
  msg::append(*job.mutable_tokens(), room.emitted());
  *job.mutable_options() = room.request().options();
  job.set_seed(room.request().seed());
  job.set_max_new_tokens(tokens_left(room));
  job.set_runs_to_limit(room.request().runs_to_limit());
  job.set_priority(room.request().priority());
  if (room.request().has_tenant()) *job.mutable_tenant() = room.request().tenant();
  job.set_keys(room.request().keys());
  job.set_cached_tokens(cached_tokens);
  *job.mutable_recipient() = recipient_of(room);
  job.set_is_recheck(room.request().has_recheck());
  job.set_is_uncached(room.request().has_recheck());
  // A node with other numerics may have joined since the keys were hashed.
  for (const msg::Group* group : computed_by) {
    if (!keys_stand_for(room.request(), *group)) job.set_is_uncached(true);
  }
  return job;
}

}  // namespace baton::actors
