#ifndef PGRT_EXAMPLES_SSE_FEED_H_
#define PGRT_EXAMPLES_SSE_FEED_H_

#include <event2/event.h>
#include <event2/http.h>
#include <pgrt/pgrt.h>

#include "spec.h"

/* Gives each request a subscription, and writes its batches as events. For the loop's thread. */
struct feed {
  struct event_base* base;
  pgrt_stream* stream;
  struct access_rules rules;
  int max_clients;
  int keep_alive_ms;
  /* How long a client may wait for the database's answer, or read nothing. */
  int timeout_ms;
  int client_count;
};

/* An evhttp callback. `context` is the feed. */
void feed_serve(struct evhttp_request* request, void* context);

/* Writes the batches that are waiting. Call it when the stream's descriptor is readable, and after
 * closing the device until it fails, which frees every client. Returns as pgrt_stream_poll(). */
int32_t feed_pump(struct feed* feed, pgrt_error** error);

#endif /* PGRT_EXAMPLES_SSE_FEED_H_ */
