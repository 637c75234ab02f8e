test(
  'sim',
  executable(
    'sim_test',
    'story.cpp',
    'story_test.cpp',
    'transcript.cpp',
    'weights_test.cpp',
    cpp_args: '-DBATON_STORIES="@0@"'.format(meson.current_source_dir() / 'stories'),
    dependencies: [doctest, sim],
    override_options: test_options,
  ),
)
