subdir('front/gateway')

# The actors' logic. It has no clock, thread or socket, so the server, the simulator and the replayer can all run it.
core_sources = {
  'front_cores': [
    'front/admission/admission_queue.cpp',
    'front/admission/cache_map.cpp',
    'front/admission/displacement.cpp',
    'front/admission/draining.cpp',
    'front/admission/forecast.cpp',
    'front/admission/group_registry.cpp',
    'front/admission/group_selection.cpp',
    'front/admission/lending.cpp',
    'front/admission/queue_ahead.cpp',
    'front/admission/quotas.cpp',
    'front/admission/rechecks.cpp',
    'front/admission/refusals.cpp',
    'front/admission/reuse.cpp',
    'front/admission/shares.cpp',
    'front/room/job.cpp',
    'front/room/room.cpp',
    'front/router/flushes.cpp',
    'front/router/gateways.cpp',
    'front/router/router.cpp',
  ],
  'gateway_cores': [
    'front/gateway/coordinator_link.cpp',
    'front/gateway/errands.cpp',
    'front/gateway/gateway.cpp',
    'front/gateway/http_edge.cpp',
    'front/gateway/meter.cpp',
    'front/gateway/open_request.cpp',
    'front/gateway/rechecker.cpp',
    'front/gateway/timeline.cpp',
  ],
  'rank_cores': [
    'hicache/host_index.cpp',
    'hicache/manager.cpp',
    'hicache/page_hasher.cpp',
    'hicache/storage_reader.cpp',
    'hicache/storage_writer.cpp',
    'protocol/payload.cpp',
    'rank/drafting.cpp',
    'rank/executor/executor.cpp',
    'rank/executor/kv_transfer_worker.cpp',
    'rank/executor/model_worker.cpp',
    'rank/executor/outbound.cpp',
    'rank/hicache_link.cpp',
    'rank/leader.cpp',
    'rank/leader_reports.cpp',
    'rank/outlets.cpp',
    'rank/page_pool.cpp',
    'rank/scheduler.cpp',
    'rank/scheduled_sequence.cpp',
    'rank/state_checkpoints.cpp',
    'rank/step_cost.cpp',
    'rank/tiers.cpp',
  ],
  'node_cores': [
    'node/membership/election.cpp',
    'node/membership/roster.cpp',
    'node/membership/uplink.cpp',
    'node/supervisor/node.cpp',
    'node/supervisor/node_reload.cpp',
    'node/supervisor/regrouping.cpp',
    'node/supervisor/supervisor.cpp',
    'node/supervisor/watchdog.cpp',
    'observe/actor_registry.cpp',
    'observe/console/console.cpp',
    'observe/console/survey_relay.cpp',
    'observe/monitor/audit.cpp',
    'runtime/redact.cpp',
  ],
}

core_libraries = []
foreach name, sources : core_sources
  core_libraries += static_library(
    name,
    sources,
    dependencies: [messages, config, model, fmt, dependency('libcrypto')],
    override_options: ['optimization=1'],
  )
endforeach

cores = declare_dependency(link_with: core_libraries, dependencies: [messages, config, model, fmt])

xxhash = dependency('libxxhash')

subdir('runtime')
subdir('observe/trace')
subdir('observe/monitor')

# What blocks: a rank's device, the disk, and the operating system's processes.
edges = declare_dependency(
  link_with: static_library(
    'edges',
    'hicache/disk_edge.cpp',
    'hicache/host_pool.cpp',
    'hicache/page_quota.cpp',
    'hicache/page_store.cpp',
    'hicache/private_folder.cpp',
    'node/membership/certificates.cpp',
    'node/membership/election_edge.cpp',
    'node/membership/etcd_client.cpp',
    'node/supervisor/process_edge.cpp',
    'node/supervisor/weight_scrubber.cpp',
    'rank/executor/device_edge.cpp',
    'rank/executor/rank_hardware.cpp',
    dependencies: [cores, runtime, transport, text, trace, spdlog, xxhash, curl, dependency('libcrypto')],
    override_options: ['optimization=1'],
  ),
  dependencies: cores,
)

subdir('node/plan')
subdir('sim')
subdir('cli')
