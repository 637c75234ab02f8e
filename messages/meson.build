protobuf = dependency('protobuf', include_type: 'system')
protoc = find_program('protoc')

protos = [
  'base', 'cache', 'cache_state', 'console', 'etcd', 'group', 'launch', 'nodes',
  'payload', 'rank', 'request', 'state', 'supervision', 'trace', 'vitals',
]
proto_files = []
proto_outputs = []
foreach name : protos
  proto_files += name + '.proto'
  proto_outputs += name + '.pb.h'
endforeach
foreach name : protos
  proto_outputs += name + '.pb.cc'
endforeach

generated = custom_target(
  'protos',
  input: proto_files,
  output: proto_outputs,
  command: [protoc, '--proto_path=@SOURCE_ROOT@', '--cpp_out=@BUILD_ROOT@', '@INPUT@'],
)

generated_headers = []
foreach index : range(protos.length())
  generated_headers += generated[index]
endforeach

messages = declare_dependency(
  sources: generated_headers,
  link_with: static_library(
    'messages',
    generated,
    include_directories: root,
    dependencies: protobuf,
    cpp_pch: 'pch/protobuf.hpp',
    override_options: ['optimization=1', 'unity=off'],  # The generated files share private names.
  ),
  include_directories: root,
  dependencies: protobuf,
)
