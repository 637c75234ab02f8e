test(
  'steering',
  executable(
    'steering_test',
    'grammar_test.cpp',
    'stepper_test.cpp',
    dependencies: [doctest, checkpoints, cores, edges, text],
    override_options: test_options,
  ),
  timeout: 120,
)
