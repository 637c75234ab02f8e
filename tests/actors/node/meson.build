shared_module('wrong_clock', 'wrong_clock.cpp', override_options: ['b_sanitize=none'])

test(
  'node',
  executable(
    'node_test',
    'alarms_test.cpp',
    'earlier_node_test.cpp',
    'regrouping_test.cpp',
    'supervisor_test.cpp',
    'uplink_test.cpp',
    dependencies: [doctest, cores],
    override_options: test_options,
  ),
)
