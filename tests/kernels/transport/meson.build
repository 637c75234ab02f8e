test(
  'transport',
  executable(
    'transport_test',
    'child.cpp',
    'collective_test.cpp',
    'kv_link_test.cpp',
    'socket_faults.cpp',
    dependencies: [doctest, transport, threads],
    override_options: test_options,
  ),
  timeout: 120,
)
