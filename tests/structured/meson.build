# The pytest files have validators judge what it writes.
executable('grammar_driver', 'grammar_driver.cpp', dependencies: [text, xgrammar], override_options: test_options)
