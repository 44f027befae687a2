#ifndef PGRT_EXAMPLES_SSE_SPEC_H_
#define PGRT_EXAMPLES_SSE_SPEC_H_

#include <event2/http.h>
#include <stdbool.h>
#include <stddef.h>

/* What the operator allows. No request can change it. */
struct access_rules {
  const char** tables;
  size_t table_count;
  const char* role; /* NULL for the login role. */
};

/* Turns a request into a subscription spec, to release with free(), and stores whether it asks for
 * initial rows. Answers a bad request itself, and then returns NULL. */
char* spec_from_request(struct evhttp_request* request, const struct access_rules* rules,
                        bool* initial);

#endif /* PGRT_EXAMPLES_SSE_SPEC_H_ */
