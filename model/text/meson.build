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
    'jinja/access.cpp',
    'jinja/builtins.cpp',
    'jinja/cursor.cpp',
    'jinja/evaluator.cpp',
    'jinja/expression_parser.cpp',
    'jinja/filters.cpp',
    'jinja/interpreter.cpp',
    'jinja/lexer.cpp',
    'jinja/limits.cpp',
    'jinja/methods.cpp',
    'jinja/operators.cpp',
    'jinja/parser.cpp',
    'jinja/printing.cpp',
    'jinja/strings.cpp',
    'jinja/tests.cpp',
    'jinja/value.cpp',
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
    'reply/parameter_types.cpp',
    'reply/reasoning_splitter.cpp',
    'reply/reply_parser.cpp',
    'reply/unread_text.cpp',
    'reply/xml_reader.cpp',
  ],
  'tokenizer': [
    'tokenizer.cpp',
    'tokenizer/added_tokens.cpp',
    'tokenizer/bpe.cpp',
    'tokenizer/byte_alphabet.cpp',
    'tokenizer/character_classes.cpp',
    'tokenizer/normalizer.cpp',
    'tokenizer/pre_tokenizer.cpp',
    'tokenizer/regex.cpp',
    'tokenizer/tokenizer_config.cpp',
    'tokenizer/tokenizer_file.cpp',
  ],
  'schema': [
    'grammar/branch.cpp',
    'grammar/character_set.cpp',
    'grammar/compiled.cpp',
    'grammar/formats.cpp',
    'grammar/language.cpp',
    'grammar/lowering.cpp',
    'grammar/numbers.cpp',
    'grammar/regex.cpp',
    'grammar/regex_parser.cpp',
    'grammar/regex_rules.cpp',
    'grammar/rules.cpp',
    'grammar/schema.cpp',
    'grammar/schema_rules.cpp',
    'grammar/schema_values.cpp',
    'grammar/shapes.cpp',
    'grammar/terminal.cpp',
  ],
  'grammar': [
    'grammar_compiler.cpp',
    'grammar_helper.cpp',
    'grammar_library.cpp',
    'grammar_matcher.cpp',
    'grammar_sandbox.cpp',
    'grammar_service.cpp',
  ],
  'text': [
    'call_style.cpp',
    'chat_template.cpp',
    'continuation.cpp',
    'detokenizer.cpp',
    'generation_defaults.cpp',
    'model_folder.cpp',
    'template_trials.cpp',
    'utf8.cpp',
  ],
}

text_libraries = []
foreach name, sources : text_sources
  text_libraries += static_library(name, sources, include_directories: root, dependencies: text_dependencies)
endforeach

text = declare_dependency(link_with: text_libraries, include_directories: root, dependencies: json)
