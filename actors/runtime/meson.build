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
      'message_bus.cpp',
      'links.cpp',
      'live_actor.cpp',
      'runtime.cpp',
      'socket_folder.cpp',
      kwargs: runtime_settings,
    ),
    # Each of these takes as long to compile as the rest together.
    static_library(
      'tunnels',
      'certificate_file.cpp',
      'kv_relay.cpp',
      'node_certificate.cpp',
      'tunnels.cpp',
      kwargs: runtime_settings,
    ),
    static_library('typed_actor', 'typed_actor.cpp', kwargs: runtime_settings),
  ],
  dependencies: messages,
)
