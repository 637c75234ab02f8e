chat = declare_dependency(
  link_with: static_library(
    'chat',
    'chat.cpp',
    'client.cpp',
    'event_parser.cpp',
    'line_editor.cpp',
    include_directories: root,
    dependencies: [curl, fmt, json, dependency('libedit', include_type: 'system')],
  ),
  include_directories: root,
)
