#ifndef PGRT_EXAMPLES_SSE_FLAGS_H_
#define PGRT_EXAMPLES_SSE_FLAGS_H_

#include <pgrt/pgrt.h>

#include "spec.h"

struct flags {
  pgrt_options* device_options;
  struct access_rules rules;
  const char* host;
  const char* page;
  int port;
  int max_clients;
  int keep_alive_ms;
  int timeout_ms;
};

/* Exits the process after --help or a mistake. The result borrows from `argv`. */
struct flags flags_parse(int argc, char** argv);
void flags_free(struct flags* flags);

#endif /* PGRT_EXAMPLES_SSE_FLAGS_H_ */
