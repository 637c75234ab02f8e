test(
  'front',
  executable(
    'front_test',
    'drafts_test.cpp',
    'draining_test.cpp',
    'errands_test.cpp',
    'event_parser_test.cpp',
    'json_text_test.cpp',
    'response_store_test.cpp',
    'spans_test.cpp',
    'stop_matcher_test.cpp',
    'work_queue_test.cpp',
    dependencies: [doctest, cores, http, clients],
    override_options: test_options,
  ),
)

# pytest drives these two.
executable('scripted_server', 'scripted_server.cpp', dependencies: [http], override_options: test_options)
executable('chat_client', 'chat_client.cpp', dependencies: [clients], override_options: test_options)
