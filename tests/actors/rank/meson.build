test(
  'rank',
  executable(
    'rank_test',
    'model_worker_test.cpp',
    'speculation_test.cpp',
    'step_cost_test.cpp',
    dependencies: [doctest, checkpoints, cores, edges, text],
    override_options: test_options,
  ),
  timeout: 120,
)
