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
  writes_.push([this] { store_.announce_size(); });
}

void DiskEdge::on(const msg::ReadPages& pages) {
  reads_.push([this, pages] { outbox_->send(hicache(outbox_->process()), read(pages)); });
}

void DiskEdge::on(const msg::WritePages& pages) {
  writes_.push([this, pages] { outbox_->send(hicache(outbox_->process()), write(pages)); });
}

void DiskEdge::on(const msg::RemovePages& pages) {
  writes_.push([this, pages] { outbox_->send(hicache(outbox_->process()), remove(pages)); });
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

msg::PagesRemoved DiskEdge::remove(const msg::RemovePages& pages) {
  msg::PagesRemoved done;
  *done.mutable_front() = pages.front();
  done.mutable_answer()->set_number(pages.flush());
  try {
    if (pages.keys().empty()) store_.remove_all();
    for (const msg::PageKey& key : msg::keys_in(pages.keys())) store_.remove(key);
  } catch (const std::system_error& error) {
    done.mutable_answer()->set_error(error.code().message());
  }
  return done;
}

}  // namespace baton::actors
