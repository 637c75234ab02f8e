text_dependencies = [
  fmt,
  json,
  model,
  dependency('libpcre2-8', version: '>=10.40'),  # For \p{White_Space}.
  dependency('libutf8proc'),
]

text_library = static_library(
  'text',
  'chat_template.cpp',
  'detokenizer.cpp',
  'generation_defaults.cpp',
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
  'model_folder.cpp',
  'tokenizer.cpp',
  'tokenizer/added_tokens.cpp',
  'tokenizer/bpe.cpp',
  'tokenizer/byte_alphabet.cpp',
  'tokenizer/normalizer.cpp',
  'tokenizer/pre_tokenizer.cpp',
  'tokenizer/regex.cpp',
  'tokenizer/tokenizer_file.cpp',
  'utf8.cpp',
  include_directories: root,
  dependencies: text_dependencies,
)

text = declare_dependency(link_with: text_library, include_directories: root, dependencies: json)
