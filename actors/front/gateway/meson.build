# The HTTP server. The gateway's core is built with the other cores.

# Only Boost's headers are used.
boost = dependency('boost', version: '>=1.81', include_type: 'system')

http_dependencies = [text, messages, fmt, json, spdlog, threads, dependency('libxxhash')]

http_sources = {
  'api': [
    'api/answer.cpp',
    'api/anthropic_writer.cpp',
    'api/batch.cpp',
    'api/chat_messages.cpp',
    'api/chat_writer.cpp',
    'api/completion.cpp',
    'api/completions_writer.cpp',
    'api/content_format.cpp',
    'api/conversation.cpp',
    'api/conversion.cpp',
    'api/echo.cpp',
    'api/flow_control.cpp',
    'api/generate_request.cpp',
    'api/generate_writer.cpp',
    'api/item_writer.cpp',
    'api/loaded_model.cpp',
    'api/logprobs.cpp',
    'api/openai_request.cpp',
    'api/openai_writer.cpp',
    'api/options.cpp',
    'api/prediction.cpp',
    'api/preparation.cpp',
    'api/probe.cpp',
    'api/prompt.cpp',
    'api/recall.cpp',
    'api/request.cpp',
    'api/responder.cpp',
    'api/responses_writer.cpp',
    'api/resumption.cpp',
    'api/routes.cpp',
    'api/screening.cpp',
    'api/server.cpp',
    'api/stop_matcher.cpp',
    'api/tokenize.cpp',
    'api/tools.cpp',
    'api/unsupported.cpp',
    'api/worker_job.cpp',
  ],
  'store': [
    'store/response_store.cpp',
    'store/stored_responses.cpp',
  ],
  'translate': [
    'translate/anthropic.cpp',
    'translate/anthropic_blocks.cpp',
    'translate/chat_builder.cpp',
    'translate/response_items.cpp',
    'translate/responses.cpp',
  ],
  'tokenize': [
    'tokenize/known_prefixes.cpp',
    'tokenize/work_queue.cpp',
    'tokenize/workers.cpp',
  ],
  'http': [
    'http/api_error.cpp',
    'http/client_socket.cpp',
    'http/connection.cpp',
    'http/cors.cpp',
    'http/event_loop.cpp',
    'http/fields.cpp',
    'http/json_text.cpp',
    'http/key_ring.cpp',
    'http/keys.cpp',
    'http/request_reader.cpp',
    'http/shared_text.cpp',
    'http/target.cpp',
    'http/tls_context.cpp',
    'http/tls_session.cpp',
    'http/worker_pool.cpp',
  ],
}

subdir('otel')

http_libraries = [otel]
foreach name, sources : http_sources
  http_libraries += static_library(
    name,
    sources,
    include_directories: root,
    dependencies: http_dependencies + [boost, dependency('openssl')],
  )
endforeach

http = declare_dependency(link_with: http_libraries, include_directories: root, dependencies: http_dependencies)
