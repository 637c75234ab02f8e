text_dependencies = [
  fmt,
  json,
  model,
  xgrammar,
  dependency('libpcre2-8', version: '>=10.40'),  # For \p{White_Space}.
  dependency('libutf8proc'),
]

text_sources = {
  'jinja': [
    'template/jinja/access.cpp',
    'template/jinja/builtins.cpp',
    'template/jinja/cursor.cpp',
    'template/jinja/evaluator.cpp',
    'template/jinja/expression_parser.cpp',
    'template/jinja/filters.cpp',
    'template/jinja/interpreter.cpp',
    'template/jinja/lexer.cpp',
    'template/jinja/limits.cpp',
    'template/jinja/methods.cpp',
    'template/jinja/operators.cpp',
    'template/jinja/parser.cpp',
    'template/jinja/printing.cpp',
    'template/jinja/strings.cpp',
    'template/jinja/tests.cpp',
    'template/jinja/value.cpp',
  ],
  'reply': [
    'reply/answer_writer.cpp',
    'reply/call_splitter.cpp',
    'reply/dialect.cpp',
    'reply/dsml_reader.cpp',
    'reply/expectation.cpp',
    'reply/json_text.cpp',
    'reply/named_call_reader.cpp',
    'reply/object_call_reader.cpp',
    'parameter_types.cpp',
    'reply/reasoning_splitter.cpp',
    'reply/reply_parser.cpp',
    'reply/unread_text.cpp',
    'reply/xml_reader.cpp',
  ],
  'tokenizer': [
    'tokenizer/added_tokens.cpp',
    'tokenizer/bpe.cpp',
    'tokenizer/byte_alphabet.cpp',
    'tokenizer/character_classes.cpp',
    'tokenizer/normalizer.cpp',
    'tokenizer/pre_tokenizer.cpp',
    'tokenizer/regex.cpp',
    'tokenizer/tokenizer.cpp',
    'tokenizer/tokenizer_config.cpp',
    'tokenizer/tokenizer_file.cpp',
  ],
  'schema': [
    'grammar/schema/branch.cpp',
    'grammar/schema/character_set.cpp',
    'grammar/schema/compiled.cpp',
    'grammar/schema/formats.cpp',
    'grammar/schema/language.cpp',
    'grammar/schema/lowering.cpp',
    'grammar/schema/numbers.cpp',
    'grammar/schema/regex.cpp',
    'grammar/schema/regex_parser.cpp',
    'grammar/schema/regex_rules.cpp',
    'grammar/schema/rules.cpp',
    'grammar/schema/schema.cpp',
    'grammar/schema/schema_rules.cpp',
    'grammar/schema/schema_values.cpp',
    'grammar/schema/shapes.cpp',
    'grammar/schema/terminal.cpp',
  ],
  'grammar': [
    'grammar/grammar_compiler.cpp',
    'grammar/grammar_helper.cpp',
    'grammar/grammar_library.cpp',
    'grammar/grammar_matcher.cpp',
    'grammar/grammar_sandbox.cpp',
    'grammar/grammar_service.cpp',
  ],
  'text': [
    'model_folder.cpp',
    'template/call_style.cpp',
    'template/chat_template.cpp',
    'template/continuation.cpp',
    'template/template_trials.cpp',
    'tokenizer/detokenizer.cpp',
    'tokenizer/generation_defaults.cpp',
    'utf8.cpp',
  ],
}

text_libraries = []
foreach name, sources : text_sources
  text_libraries += static_library(name, sources, include_directories: root, dependencies: text_dependencies)
endforeach

text = declare_dependency(link_with: text_libraries, include_directories: root, dependencies: json)
