subdir('client')
subdir('chat')
subdir('bench')
subdir('verify')
subdir('selftest')
subdir('import')

commands = static_library(
  'commands',
  'certs.cpp',
  'check.cpp',
  'child.cpp',
  'console.cpp',
  'console/client.cpp',
  'console/collect.cpp',
  'console/orders.cpp',
  'console/questions.cpp',
  'import_sglang.cpp',
  'replay.cpp',
  'serve/api_keys.cpp',
  'serve/cluster_port.cpp',
  'serve/key_files.cpp',
  'serve/listener.cpp',
  'serve/log_format.cpp',
  'serve/logging.cpp',
  'serve/process_settings.cpp',
  'serve/state_folder.cpp',
  'serve/systemd.cpp',
  'up.cpp',
  cpp_args: version_flag,
  dependencies: [
    [cores, edges, plan, runtime, sim, http, chat, bench, verify, selftest, import_sglang, hub, transport, monitor],
    [json, spdlog, xxhash, dependency('libcrypto'), dependency('libsystemd')],
  ],
  override_options: ['optimization=1'],
)
