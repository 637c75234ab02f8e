chat = declare_dependency(
  link_with: static_library(
    'chat',
    'chat.cpp',
    'line_editor.cpp',
    include_directories: root,
    dependencies: [client, fmt, json, dependency('libedit', include_type: 'system')],
  ),
  include_directories: root,
)
