// Starts a process's observability: its flight recorder, and its status and metrics pages.
#pragma once

#include "actors/cli/serve/state_folder.hpp"
#include "actors/observe/monitor/pages.hpp"
#include "actors/observe/trace/recorder.hpp"
#include "actors/runtime/runtime.hpp"
#include "config/config.hpp"
#include "messages/launch.pb.h"

namespace baton::cli {

inline void start_recording(actors::Runtime& runtime, const config::Config& config, const msg::Launch& launch,
                            const msg::Process& self) {
  if (!config.cluster.record) return;
  msg::SegmentHeader header;
  *header.mutable_process() = self;
  header.set_config_text(config::without_secrets(launch.config_text()));
  header.set_config_file(launch.config_file());
  *header.mutable_groups() = launch.groups();
  *header.mutable_tiers() = launch.tiers();
  *header.mutable_layout() = launch.layout();
  header.set_banner(launch.banner());
  *header.mutable_card() = launch.card();
  int processes = 4;  // The node, its gateway, the coordinator and the HiCache manager.
  for (const msg::GroupShape& group : launch.groups()) processes += group.tp();
  runtime.set_recorder(std::make_unique<trace::Recorder>(
      trace_folder(config.cluster.state_dir), config.cluster.trace_size, processes, std::move(header)));
}

// The surveyor lives as long as the process, like every edge. So do the pages.
inline monitor::Surveyor& start_surveyor(actors::Runtime& runtime, const msg::Process& self,
                                         const std::string& name,
                                         const actors::Ref<monitor::Surveyor::Source>& source) {
  const actors::Ref<monitor::Surveyor::Inbox> address(self, self.name() + "/" + name);
  auto& surveyor = *new monitor::Surveyor(runtime.outbox(address.address), source);
  runtime.attach(address, surveyor);
  return surveyor;
}

inline monitor::Pages& start_pages(monitor::Surveyor& surveyor, const config::Config& config,
                                   const msg::Launch& launch) {
  return *new monitor::Pages(surveyor, config.model.name, trace_folder(config.cluster.state_dir),
                             {launch.gpu_uuids().begin(), launch.gpu_uuids().end()},
                             config.has_spread_front());
}

}  // namespace baton::cli
