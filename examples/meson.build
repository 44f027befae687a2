# With `-Dexamples=auto`, an example whose libraries are missing is left out.
examples = get_option('examples')
example_includes = include_directories('.')
example_flags_dep = dependency('absl_flags_parse', required: examples, disabler: true)
example_cpp_deps = [
  pgrt_cpp_dep,
  example_flags_dep,
  dependency('absl_flags'),
  dependency('absl_flags_usage'),
  dependency('absl_strings'),
  dependency('absl_time'),
  dependency('threads'),
]

subdir('sse')
subdir('webhooks')
subdir('nats')
