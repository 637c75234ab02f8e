caf = [cpp.find_library('caf_core'), cpp.find_library('caf_io')]

runtime_settings = {
  'dependencies': [messages, boost, dependency('openssl'), caf, spdlog, threads, transport],
  'override_options': ['optimization=1'],
}

runtime = declare_dependency(
  link_with: [
    static_library(
      'runtime',
      'dropped.cpp',
      'links.cpp',
      'live_actor.cpp',
      'mailbox.cpp',
      'message_bus.cpp',
      'runtime.cpp',
      'socket_folder.cpp',
      kwargs: runtime_settings,
    ),
    # These take as long to compile as the rest together.
    static_library(
      'tunnels',
      'certificate_file.cpp',
      'kv_relay.cpp',
      'node_certificate.cpp',
      'tunnels.cpp',
      kwargs: runtime_settings,
    ),
  ],
  dependencies: messages,
)
