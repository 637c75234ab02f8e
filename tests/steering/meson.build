test(
  'steering',
  executable(
    'steering_test',
    'grammar_test.cpp',
    'stepper_test.cpp',
    dependencies: [doctest, checkpoints, cores, text],
    objects: commands.extract_objects('executor/stepper.cpp'),
    override_options: test_options,
  ),
  timeout: 120,
)
