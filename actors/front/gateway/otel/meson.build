otlp = custom_target(
  'otlp',
  input: 'otlp.proto',
  output: ['otlp.pb.h', 'otlp.pb.cc'],
  command: [protoc, '--proto_path=@SOURCE_ROOT@', '--cpp_out=@BUILD_ROOT@', '@INPUT@'],
)

otel = static_library(
  'otel',
  'collector.cpp',
  'encoding.cpp',
  'environment.cpp',
  'exporter.cpp',
  'request_spans.cpp',
  'trace_context.cpp',
  otlp,
  include_directories: root,
  dependencies: [text, protobuf, curl, fmt, spdlog, threads],
  override_options: ['optimization=1'],
)
