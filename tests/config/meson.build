test(
  'config',
  executable(
    'config_test',
    'config_test.cpp',
    cpp_args: '-DBATON_SOURCE="@0@"'.format(meson.project_source_root()),
    dependencies: [doctest, config],
    override_options: test_options,
  ),
)
