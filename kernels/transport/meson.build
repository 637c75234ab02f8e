ucx = dependency('ucx', include_type: 'system')

transport = declare_dependency(
  link_with: static_library(
    'transport',
    'kv_guard.cpp',
    'kv_link.cpp',
    'kv_receiver.cpp',
    'kv_sender.cpp',
    'kv_wire.cpp',
    'staging.cpp',
    'ucx_collective.cpp',
    'ucx_worker.cpp',
    include_directories: root,
    dependencies: [ucx, threads],
  ),
  link_args: '-Wl,--export-dynamic-symbol=ucs_socket_accept',  # See kv_guard.hpp.
  dependencies: kernels,
)
