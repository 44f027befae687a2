# Debian 12 ships doctest without a pkg-config file.
doctest_dep = dependency('doctest', required: false, method: 'pkg-config')
if not doctest_dep.found() and not meson.get_compiler('cpp').has_header(
  'doctest/doctest.h',
  required: get_option('tests'),
)
  subdir_done()
endif

test_sources = files('main.cc')
foreach folder : [
  'support', 'delivery', 'recovery', 'matching', 'tables', 'access', 'installation', 'connections',
  'extensions', 'isolation', 'live', 'replicas', 'unit', 'sources',
]
  subdir(folder)
endforeach

pgrt_tests = executable(
  'pgrt_tests',
  test_sources,
  cpp_args: [
    '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
    '-DPGRT_SANITIZED=@0@'.format((get_option('b_sanitize') != 'none').to_int()),
    '-DPGRT_CLI_PATH="@0@"'.format(meson.project_build_root() / 'pgrt'),
  ],
  dependencies: [pgrt_core_dep, doctest_dep],
  # The tests wait for Postgres, so optimizing them would cost more time than it saves.
  override_options: get_option('b_sanitize') == 'none' ? ['optimization=0'] : [],
)
test('pgrt_tests', pgrt_tests, depends: pgrt_cli, timeout: 900)
