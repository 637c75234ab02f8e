amx_emulator = static_library('amx_emulator', 'amx_emulator.cpp', include_directories: root)

# These run on any device: see devices.hpp.
device_tests = declare_dependency(
  link_whole: static_library(
    'device_tests',
    'attention_test.cpp',
    'checks_test.cpp',
    'cpu_gemm_test.cpp',
    'delta_net_test.cpp',
    'devices.cpp',
    'draft_heads_test.cpp',
    'integer_test.cpp',
    'mla_test.cpp',
    'moe_test.cpp',
    'ops_test.cpp',
    'overflow_test.cpp',
    'queue_test.cpp',
    'rows_test.cpp',
    'sampling_test.cpp',
    'scale_groups_test.cpp',
    'steps_test.cpp',
    'window_test.cpp',
    dependencies: [doctest, checkpoints],
    link_with: amx_emulator,
    override_options: test_options,
  ),
  dependencies: [doctest, checkpoints],
)

test(
  'kernels',
  executable(
    'kernels_test',
    'dtype_test.cpp',
    'thread_pool_test.cpp',
    dependencies: device_tests,
    build_rpath: '$ORIGIN/../../kernels/cuda',
    override_options: test_options,
  ),
  timeout: 300,
)
