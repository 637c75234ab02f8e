#include "actors/observe/trace/archive.hpp"

#include <algorithm>

#include "actors/observe/trace/segment.hpp"

namespace baton::trace {

void Archive::on(const msg::FetchSegment& fetch) {
  const actors::Ref<actors::Accepts<msg::SegmentCopy>> asker(fetch.reply_to());
  if (reader_.try_run([this, asker, fetch] { outbox_->send(asker, answer(fetch)); })) return;
  msg::SegmentCopy refusal;
  refusal.set_error("too many are asking");
  outbox_->send(asker, std::move(refusal));
}

msg::SegmentCopy Archive::answer(const msg::FetchSegment& fetch) const {
  msg::SegmentCopy copy;
  const std::vector<std::string> names = segment_names(folder_);
  copy.mutable_names()->Assign(names.begin(), names.end());
  try {
    for (auto name = std::ranges::upper_bound(names, fetch.after()); name != names.end(); ++name) {
      std::optional<std::string> content = copy_of_segment(folder_ / *name);
      if (!content || std::ranges::count(fetch.digests(), digest_of(*content)) > 0) continue;
      copy.set_name(*name);
      copy.set_content(std::move(*content));
      break;
    }
  } catch (const std::runtime_error& error) {
    copy.set_error(error.what());
  }
  return copy;
}

}  // namespace baton::trace
