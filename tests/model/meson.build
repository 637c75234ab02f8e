test(
  'model',
  executable(
    'model_test',
    'checkpoints.cpp',
    'group.cpp',
    'handoff_test.cpp',
    'loading_test.cpp',
    'runner_test.cpp',
    'same_bits_test.cpp',
    dependencies: [doctest, json, model],
    override_options: test_options,
  ),
  timeout: 300,
)
