verify = declare_dependency(
  link_with: static_library(
    'verify',
    'haystack.cpp',
    'server.cpp',
    'verify.cpp',
    dependencies: [client, fmt, json],
    override_options: ['optimization=1'],
  ),
  include_directories: root,
)
