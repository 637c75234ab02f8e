subdir('gateway/http')
subdir('chat')
subdir('bench')

# The actors' logic. It has no clock, thread or socket, so any host can run it.
cores = declare_dependency(
  link_with: static_library(
    'cores',
    'admission/admission_queue.cpp',
    'admission/forecast.cpp',
    'admission/ledger.cpp',
    'admission/line.cpp',
    'admission/placement.cpp',
    'console/audit.cpp',
    'console/console.cpp',
    'executor/executor.cpp',
    'executor/outbound.cpp',
    'gateway/gateway.cpp',
    'gateway/http_edge.cpp',
    'rank/leader.cpp',
    'rank/page_pool.cpp',
    'rank/scheduler.cpp',
    'room/room.cpp',
    'router/router.cpp',
    'sealing.cpp',
    'supervisor/children.cpp',
    'supervisor/node.cpp',
    'supervisor/supervisor.cpp',
    'supervisor/watchdog.cpp',
    dependencies: [messages, config, model, fmt],
    override_options: ['optimization=1'],
  ),
  dependencies: [messages, config, model, fmt],
)

subdir('sim')

caf = [cpp.find_library('caf_core'), cpp.find_library('caf_io')]

runtime = declare_dependency(
  link_with: static_library(
    'runtime',
    'runtime/exchange.cpp',
    'runtime/links.cpp',
    'runtime/live_actor.cpp',
    'runtime/runtime.cpp',
    'runtime/socket_folder.cpp',
    'runtime/typed_actor.cpp',
    dependencies: [messages, caf, spdlog, threads],
    override_options: ['optimization=1'],
  ),
  dependencies: messages,
)

commands = static_library(
  'commands',
  'cli/check.cpp',
  'cli/child.cpp',
  'cli/console.cpp',
  'cli/gpu_plan.cpp',
  'cli/host.cpp',
  'cli/http_socket.cpp',
  'cli/logging.cpp',
  'cli/main.cpp',
  'cli/plan.cpp',
  'cli/plan_text.cpp',
  'cli/state_folder.cpp',
  'cli/up.cpp',
  'console/client.cpp',
  'executor/courier.cpp',
  'executor/device_edge.cpp',
  'executor/rank_hardware.cpp',
  'executor/stepper.cpp',
  'supervisor/process_edge.cpp',
  cpp_args: '-DBATON_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [cores, runtime, sim, http, chat, bench, hub, transport, json, spdlog],
  override_options: ['optimization=1'],
)
