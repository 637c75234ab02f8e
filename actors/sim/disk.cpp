#include "actors/sim/disk.hpp"

#include <algorithm>

namespace baton::sim {

Disk::Disk(Hardware& hardware, Process& process)
    : hardware_(hardware),
      clock_(hardware.world.clock()),
      outbox_(hardware.world.outbox(disk_edge(process.id).address)),
      reader_(clock_, process),
      writer_(clock_, process) {
  hardware.world.attach(disk_edge(process.id), *this);
}

// A read that fails leaves rubbish in its slot.
void Disk::on(const msg::ReadPages& pages) {
  after_the_disk(reader_, [this, pages] {
    msg::PagesRead done;
    for (const msg::PageKey& key : msg::keys_in(pages.keys())) {
      std::vector<Cell>& slot = hardware_.host_slot(outbox_->process(), pages.slots(done.pages()));
      std::ranges::fill(slot, 1);
      if (!hardware_.stored.contains(key)) break;
      slot = hardware_.stored.at(key);
      done.set_pages(done.pages() + 1);
    }
    outbox_->send(hicache(outbox_->process()), std::move(done));
  });
}

void Disk::on(const msg::WritePages& pages) {
  after_the_disk(writer_, [this, pages] {
    msg::PagesWritten done;
    if (clock_.now() < hardware_.disk_full_until) done.set_error("No space left on device");
    for (int index = 0; done.error().empty() && index < pages.slots_size(); ++index) {
      hardware_.stored.try_emplace(msg::keys_in(pages.keys())[index],
                                   hardware_.host_slot(outbox_->process(), pages.slots(index)));
    }
    outbox_->send(hicache(outbox_->process()), std::move(done));
  });
}

void Disk::on(const msg::RemovePages& pages) {
  after_the_disk(writer_, [this, pages] {
    if (pages.keys().empty()) hardware_.stored.clear();
    for (const msg::PageKey& key : msg::keys_in(pages.keys())) hardware_.stored.erase(key);
    msg::PagesRemoved done;
    *done.mutable_front() = pages.front();
    done.mutable_answer()->set_number(pages.flush());
    outbox_->send(hicache(outbox_->process()), std::move(done));
  });
}

void Disk::after_the_disk(Thread& thread, Action work) {
  thread.push([this, &thread, work = std::move(work)] {
    const Duration hang = std::max(hardware_.disk_hangs_until - clock_.now(), Duration::zero());
    thread.work(hang + clock_.between(200us, 5ms), [&thread, work] {
      work();
      thread.next();
    });
  });
}

}  // namespace baton::sim
