cli_sources = files(
  'admin_commands.cc',
  'batch_format.cc',
  'flags.cc',
  'includes.cc',
  'main.cc',
  'output.cc',
  'prometheus_file.cc',
  'signals.cc',
  'spec_input.cc',
  'watch.cc',
)
cli_deps = [
  dependency('absl_flags'),
  dependency('absl_flags_parse'),
  dependency('absl_flags_reflection'),
  dependency('absl_str_format'),
  dependency('absl_strings'),
  dependency('absl_time'),
]
