#include "actors/cli/console/collect.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "actors/node/membership/standing.hpp"
#include "actors/observe/monitor/view.hpp"
#include "actors/observe/trace/segment.hpp"
#include "model/spec/descriptor.hpp"

namespace baton::actors {
namespace {

namespace fs = std::filesystem;

// While this object lives, the thread uses files as the folder's owner. So what `sudo baton console` collects
// belongs to the service, which must read it. Also, a link in the service's folder cannot lead to a place
// that the service itself could not write.
class AsOwnerOf {
 public:
  explicit AsOwnerOf(const fs::path& folder)
      : folder_(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {
    struct stat status = {};
    if (fstat(folder_.get(), &status) != 0) throw std::runtime_error("cannot open " + folder.string());
    setfsgid(status.st_gid);
    setfsuid(status.st_uid);
  }
  AsOwnerOf(const AsOwnerOf&) = delete;
  ~AsOwnerOf() {
    setfsuid(geteuid());
    setfsgid(getegid());
  }

  // systemd keeps a service's folder under one that only root can enter.
  fs::path folder() const { return fmt::format("/proc/self/fd/{}", folder_.get()); }

 private:
  model::Descriptor folder_;
};

void save(const fs::path& path, const std::string& content) {
  const std::string draft = path.string() + ".new";
  std::ofstream file(draft, std::ios::binary);
  if (!(file << content << std::flush)) throw std::runtime_error("cannot write " + path.string());
  fs::rename(draft, path);
}

// The folder ends up as a copy of the worker's own trace folder, so it is no larger than that folder.
void mirror(ConsoleClient& client, const msg::Process& worker, const fs::path& folder) {
  fs::create_directories(folder);
  fs::permissions(folder, fs::perms::owner_all);
  msg::FetchSegment fetch;
  for (const std::string& name : trace::segment_names(folder))
    fetch.add_digests(trace::digest_of(trace::copy_of_segment(folder / name).value_or("")));

  msg::SegmentCopy copy = client.fetch(worker, fetch);
  for (; !copy.name().empty(); copy = client.fetch(worker, fetch)) {
    save(folder / fs::path(copy.name()).filename(), copy.content());
    fetch.set_after(copy.name());
  }
  if (!copy.error().empty()) throw std::runtime_error(copy.error());
  for (const std::string& name : trace::segment_names(folder)) {
    if (std::ranges::count(copy.names(), name) == 0) fs::remove(folder / name);
  }
}

}  // namespace

std::vector<std::string> collect_traces(ConsoleClient& client, const fs::path& traces) {
  const msg::Survey survey = client.survey();
  std::vector<std::string> problems;
  for (const Standing& worker : monitor::workers_in(survey)) {
    if (!is_in_session(worker)) problems.push_back(describe(worker));
  }
  for (const monitor::Surveyed& actor : survey.actors()) {
    const msg::Process& process = actor.child().address().process();
    if (actor.child().address().path() != node_name || process.node() == client.outbox().process().node())
      continue;
    const std::string name =
        is_on_first_node(process) ? monitor::vitals_of(actor).node().name() : process.node();
    try {
      if (!actor.has_summary()) throw std::runtime_error("it does not answer");
      const AsOwnerOf owner(traces.parent_path());
      mirror(client, process, owner.folder() / traces.filename() / fs::path(name).filename());
    } catch (const std::runtime_error& error) {
      problems.push_back(fmt::format("node {}: {}", name.empty() ? "1" : name, error.what()));
    }
  }
  return problems;
}

}  // namespace baton::actors
