test(
  'grammar',
  executable('grammar_test', 'grammar_test.cpp', dependencies: [doctest, checkpoints, text], override_options: test_options),
  timeout: 120,
)

# The pytest files have validators judge what it writes.
executable('grammar_driver', 'grammar_driver.cpp', dependencies: [text, xgrammar], override_options: test_options)
