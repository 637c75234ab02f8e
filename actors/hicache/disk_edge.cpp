#include "actors/hicache/disk_edge.hpp"

#include <system_error>
#include <thread>

namespace baton::actors {
namespace {

void serve(TaskQueue& tasks) {
  std::thread([&tasks] {
    for (;;) {
      tasks.wait();
      tasks.run_pending();
    }
  }).detach();
}

}  // namespace

DiskEdge::DiskEdge(std::unique_ptr<Outbox> outbox, HostPool pool, PageStore store)
    : outbox_(std::move(outbox)), pool_(std::move(pool)), store_(std::move(store)) {
  serve(reads_);
  serve(writes_);
}

void DiskEdge::on(const msg::ReadPages& pages) {
  reads_.push([this, pages] { outbox_->send(hicache(outbox_->process()), read(pages)); });
}

void DiskEdge::on(const msg::WritePages& pages) {
  writes_.push([this, pages] { outbox_->send(hicache(outbox_->process()), write(pages)); });
}

msg::PagesRead DiskEdge::read(const msg::ReadPages& pages) const {
  msg::PagesRead done;
  for (const msg::PageKey& key : msg::keys_in(pages.keys())) {
    if (!store_.read(key, pool_.slot(pages.slots(done.pages())))) break;
    done.set_pages(done.pages() + 1);
  }
  return done;
}

msg::PagesWritten DiskEdge::write(const msg::WritePages& pages) {
  msg::PagesWritten done;
  try {
    for (int index = 0; index < pages.slots_size(); ++index) {
      const msg::PageKey& key = msg::keys_in(pages.keys())[index];
      if (pages.replace(index) || !store_.mark_as_used(key))
        store_.write(key, pool_.slot(pages.slots(index)));
    }
  } catch (const std::system_error& error) {
    done.set_error(error.code().message());
  }
  return done;
}

}  // namespace baton::actors
