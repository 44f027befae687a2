executable(
  'pgrt-sse',
  'feed.c', 'flags.c', 'main.c', 'page.c', 'reply.c', 'spec.c',
  c_args: '-D_POSIX_C_SOURCE=200809L',
  dependencies: [
    pgrt_dep,
    # Earlier ones may free the connection of a request that still waits for its answer.
    dependency('libevent', version: '>=2.1.12', required: examples, disabler: true),
    dependency('jansson', required: examples, disabler: true),
  ],
)
