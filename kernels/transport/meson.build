ucx = dependency('ucx', include_type: 'system')

# The functions of UCX's that ucx_guard.cpp, ucx_devices.cpp and ucx_failed_writes.cpp take the place of.
replaced_in_ucx = []
foreach name : [
  'ucs_socket_accept',
  'ucs_socket_connect',
  'ucs_netif_get_addr',
  'ucs_sockaddr_get_ifname',
  'ucs_socket_sendv_nb',
]
  replaced_in_ucx += ['-Wl,--undefined=' + name, '-Wl,--export-dynamic-symbol=' + name]
endforeach

transport = declare_dependency(
  link_with: static_library(
    'transport',
    'shared_memory.cpp',
    'shm_collective.cpp',
    'shm_link.cpp',
    'staging.cpp',
    'ucx_devices.cpp',
    'ucx_failed_writes.cpp',
    'ucx_guard.cpp',
    'ucx_link.cpp',
    'ucx_receiver.cpp',
    'ucx_sender.cpp',
    'ucx_wire.cpp',
    'ucx_worker.cpp',
    include_directories: root,
    dependencies: [ucx, threads],
  ),
  link_args: replaced_in_ucx,
  dependencies: kernels,
)
