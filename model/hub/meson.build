hub = declare_dependency(
  link_with: static_library(
    'hub',
    'cache.cpp',
    'client.cpp',
    'download.cpp',
    'hub.cpp',
    'progress.cpp',
    'settings.cpp',
    include_directories: root,
    dependencies: [curl, fmt, json, dependency('libcrypto')],
    override_options: ['optimization=1'],
  ),
  include_directories: root,
)
