#ifndef PGRT_EXAMPLES_SSE_REPLY_H_
#define PGRT_EXAMPLES_SSE_REPLY_H_

#include <event2/http.h>
#include <pgrt/pgrt.h>
#include <stdbool.h>
#include <stdint.h>

/* Ends `request` with {"code", "message"} and the HTTP status that suits the PGRT_ code. */
void reply_error(struct evhttp_request* request, int32_t code, const char* format, ...)
    __attribute__((format(printf, 3, 4)));

/* These two pass on an error of the library: as `reply_error` does, and as the JSON of a batch.
 * The text of the server's own failures may name hosts and users, so it goes to the log instead. */
void reply_library_error(struct evhttp_request* request, const pgrt_error* error);
void add_error_batch(struct evbuffer* output, const pgrt_error* error);

/* Answers 405 and returns false unless the method is GET. */
bool require_get(struct evhttp_request* request);

void set_header(struct evhttp_request* request, const char* name, const char* value);

#endif /* PGRT_EXAMPLES_SSE_REPLY_H_ */
