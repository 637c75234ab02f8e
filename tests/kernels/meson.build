test(
  'kernels',
  executable(
    'kernels_test',
    'draw_test.cpp',
    'ops_test.cpp',
    'thread_pool_test.cpp',
    dependencies: [doctest, kernels],
    override_options: test_options,
  ),
  timeout: 300,
)
