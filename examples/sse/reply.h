#ifndef PGRT_EXAMPLES_SSE_REPLY_H_
#define PGRT_EXAMPLES_SSE_REPLY_H_

#include <event2/http.h>
#include <stdbool.h>
#include <stdint.h>

/* Ends `request` with {"code", "message"} and the HTTP status that suits the PGRT_ code. */
void reply_error(struct evhttp_request* request, int32_t code, const char* format, ...)
    __attribute__((format(printf, 3, 4)));

/* Answers 405 and returns false unless the method is GET. */
bool require_get(struct evhttp_request* request);

void set_header(struct evhttp_request* request, const char* name, const char* value);

#endif /* PGRT_EXAMPLES_SSE_REPLY_H_ */
