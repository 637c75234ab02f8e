client = declare_dependency(
  link_with: static_library(
    'client',
    'chat_client.cpp',
    'event_parser.cpp',
    'http_pool.cpp',
    include_directories: root,
    dependencies: [curl, fmt, json],
    override_options: ['optimization=1'],
  ),
  include_directories: root,
)
