test(
  'text',
  executable(
    'text_test',
    'chat_template_test.cpp',
    'generation_defaults_test.cpp',
    'tokenizer_limits_test.cpp',
    'tokenizer_paths_test.cpp',
    'tokenizer_test.cpp',
    dependencies: [doctest, text],
    override_options: test_options,
  ),
)

# The pytest files compare what it answers with `tokenizers` and `jinja2`.
executable('text_driver', 'text_driver.cpp', dependencies: text, override_options: test_options)
