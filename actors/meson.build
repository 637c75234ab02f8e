subdir('gateway')
subdir('chat')
subdir('bench')
subdir('verify')
subdir('selftest')
subdir('import')

# The actors' logic. It has no clock, thread or socket, so any host can run it.
core_sources = {
  'front_cores': [
    'admission/admission_queue.cpp',
    'admission/cache_map.cpp',
    'admission/forecast.cpp',
    'admission/ledger.cpp',
    'admission/line.cpp',
    'admission/placement.cpp',
    'admission/reuse.cpp',
    'gateway/gateway.cpp',
    'gateway/http_edge.cpp',
    'gateway/meter.cpp',
    'room/room.cpp',
    'router/flushes.cpp',
    'router/router.cpp',
  ],
  'rank_cores': [
    'cache/page_hasher.cpp',
    'executor/executor.cpp',
    'executor/outbound.cpp',
    'hicache/host_index.cpp',
    'hicache/manager.cpp',
    'hicache/storage_reader.cpp',
    'hicache/storage_writer.cpp',
    'rank/host_link.cpp',
    'rank/leader.cpp',
    'rank/page_pool.cpp',
    'rank/scheduler.cpp',
    'rank/sequence.cpp',
    'rank/snapshots.cpp',
    'rank/tiers.cpp',
    'sealing.cpp',
  ],
  'node_cores': [
    'console/audit.cpp',
    'console/console.cpp',
    'nodes/roster.cpp',
    'nodes/uplink.cpp',
    'runtime/redact.cpp',
    'supervisor/children.cpp',
    'supervisor/node.cpp',
    'supervisor/supervisor.cpp',
    'supervisor/watchdog.cpp',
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

subdir('sim')
subdir('trace')
subdir('monitor')

caf = [cpp.find_library('caf_core'), cpp.find_library('caf_io')]

runtime_settings = {
  'dependencies': [messages, boost, dependency('openssl'), caf, spdlog, threads, transport],
  'override_options': ['optimization=1'],
}

runtime = declare_dependency(
  link_with: [
    static_library(
      'runtime',
      'runtime/dropped.cpp',
      'runtime/exchange.cpp',
      'runtime/links.cpp',
      'runtime/live_actor.cpp',
      'runtime/runtime.cpp',
      'runtime/socket_folder.cpp',
      kwargs: runtime_settings,
    ),
    # Each of these takes as long to compile as the rest together.
    static_library(
      'tunnels',
      'runtime/certificate_file.cpp',
      'runtime/kv_relay.cpp',
      'runtime/node_certificate.cpp',
      'runtime/tunnels.cpp',
      kwargs: runtime_settings,
    ),
    static_library('typed_actor', 'runtime/typed_actor.cpp', kwargs: runtime_settings),
  ],
  dependencies: messages,
)

# What blocks: a rank's device, the disk, and the operating system's processes.
edges = declare_dependency(
  link_with: static_library(
    'edges',
    'executor/courier.cpp',
    'executor/device_edge.cpp',
    'executor/rank_hardware.cpp',
    'executor/stepper.cpp',
    'hicache/disk_edge.cpp',
    'hicache/host_pool.cpp',
    'hicache/page_quota.cpp',
    'hicache/page_store.cpp',
    'hicache/private_folder.cpp',
    'nodes/certificates.cpp',
    'supervisor/process_edge.cpp',
    dependencies: [cores, runtime, transport, text, trace, spdlog, xxhash, dependency('libcrypto')],
    override_options: ['optimization=1'],
  ),
  dependencies: cores,
)

version_flag = '-DBATON_VERSION="@0@"'.format(meson.project_version())

commands = static_library(
  'commands',
  'cli/api_keys.cpp',
  'cli/certs.cpp',
  'cli/check.cpp',
  'cli/child.cpp',
  'cli/console.cpp',
  'cli/gpu_plan.cpp',
  'cli/host.cpp',
  'cli/import_sglang.cpp',
  'cli/listener.cpp',
  'cli/log_format.cpp',
  'cli/logging.cpp',
  'cli/node_card.cpp',
  'cli/node_door.cpp',
  'cli/plan.cpp',
  'cli/plan_text.cpp',
  'cli/process_settings.cpp',
  'cli/replay.cpp',
  'cli/state_folder.cpp',
  'cli/systemd.cpp',
  'cli/tier_plan.cpp',
  'cli/up.cpp',
  'console/client.cpp',
  'console/collect.cpp',
  'console/orders.cpp',
  'console/questions.cpp',
  cpp_args: version_flag,
  dependencies: [
    [cores, edges, runtime, sim, http, chat, bench, verify, selftest, import_sglang, hub, transport, monitor],
    [json, spdlog, xxhash, dependency('libcrypto'), dependency('libsystemd')],
  ],
  override_options: ['optimization=1'],
)
