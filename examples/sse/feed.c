#include "feed.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <stdint.h>
#include <stdlib.h>

#include "reply.h"

/* A client with this much unsent is paused. The database's log holds the rest for it. */
enum { PAUSE_AT_BYTES = 256 * 1024 };

/* Its address is its subscription's tag, so it lives until that subscription's last batch, which
 * may come after its connection is gone. */
struct client {
  struct feed* feed;
  pgrt_subscription* subscription;
  struct evhttp_request* request; /* NULL once the response has ended. */
  struct event* timer;            /* The deadline for an answer, and then the next keep-alive. */
  bool wants_initial;
  bool streaming;
  bool paused;
};

static struct timeval from_ms(int ms) {
  return (struct timeval){.tv_sec = ms / 1000, .tv_usec = (ms % 1000) * 1000L};
}

static void set_timer(struct client* client, int ms) {
  const struct timeval delay = from_ms(ms);
  evtimer_add(client->timer, &delay);
}

static struct bufferevent* socket_of(const struct client* client) {
  return evhttp_connection_get_bufferevent(evhttp_request_get_connection(client->request));
}

static struct evbuffer* next_chunk(const struct client* client) {
  return evhttp_request_get_output_buffer(client->request);
}

static void drop_subscription(struct client* client) {
  client->request = NULL;
  evtimer_del(client->timer);
  pgrt_subscription_free(client->subscription);
  client->subscription = NULL;
}

static void on_disconnect(struct evhttp_connection* connection, void* context) {
  (void)connection;
  struct client* client = context;
  /* libevent leaves an unfinished request to us. Ending it frees it. */
  if (evhttp_request_get_connection(client->request) == NULL) {
    evhttp_send_reply_end(client->request);
  }
  drop_subscription(client);
}

static void on_drained(struct evhttp_connection* connection, void* context) {
  (void)connection;
  struct client* client = context;
  if (!client->paused) return;
  client->paused = false;
  /* This fails only if the subscription has ended, which its last batch will tell. */
  pgrt_subscription_resume(client->subscription, NULL);
}

static void send_chunk(struct client* client) {
  evhttp_send_reply_chunk_with_cb(client->request, next_chunk(client), on_drained, client);
  set_timer(client, client->feed->keep_alive_ms);
  if (!client->paused &&
      evbuffer_get_length(bufferevent_get_output(socket_of(client))) > PAUSE_AT_BYTES) {
    client->paused = true;
    pgrt_subscription_pause(client->subscription, NULL);
  }
}

static void start_streaming(struct client* client) {
  struct evhttp_request* request = client->request;
  set_header(request, "Content-Type", "text/event-stream");
  set_header(request, "Cache-Control", "no-store");
  set_header(request, "X-Accel-Buffering", "no");
  set_header(request, "Connection", "close");
  evhttp_send_reply_start(request, HTTP_OK, NULL);
  evhttp_connection_set_closecb(evhttp_request_get_connection(request), on_disconnect, client);
  client->streaming = true;

  /* Read only to notice a hang-up. A client never speaks, so only writes may time out. */
  struct bufferevent* socket = socket_of(client);
  const struct timeval timeout = from_ms(client->feed->timeout_ms);
  bufferevent_set_timeouts(socket, NULL, &timeout);
  bufferevent_setwatermark(socket, EV_READ, 0, 4096);
  bufferevent_enable(socket, EV_READ);

  evbuffer_add_printf(next_chunk(client), "retry: 1000\n\n");
  /* Initial rows have no id, so a browser that is cut off among them gets them all again. */
  if (client->wants_initial) {
    evbuffer_add_printf(next_chunk(client), "data: {\"kind\":\"reset\"}\n\n");
  }
}

static void send_batch(struct client* client, const pgrt_batch* batch) {
  if (!client->streaming) start_streaming(client);
  const char* position = pgrt_batch_position(batch);
  if (position != NULL) evbuffer_add_printf(next_chunk(client), "id: %s\n", position);
  evbuffer_add_printf(next_chunk(client), "data: %s\n\n", pgrt_batch_json(batch, NULL));
  send_chunk(client);
}

/* The id moves a quiet client's position along with the log, so that it does not expire. */
static void send_keep_alive(struct client* client) {
  evbuffer_add_printf(next_chunk(client), ": keep-alive\n");
  char* position = NULL;
  if (pgrt_subscription_position(client->subscription, &position, NULL) == PGRT_OK) {
    evbuffer_add_printf(next_chunk(client), "id: %s\n", position);
  }
  pgrt_string_free(position);
  evbuffer_add_printf(next_chunk(client), "\n");
  send_chunk(client);
}

static void on_timer(evutil_socket_t fd, short events, void* context) {
  (void)fd;
  (void)events;
  struct client* client = context;
  if (client->streaming) {
    send_keep_alive(client);
  } else {
    reply_error(client->request, PGRT_UNAVAILABLE, "the database did not answer in time");
    drop_subscription(client);
  }
}

static void send_error(struct client* client, const pgrt_error* error) {
  evbuffer_add_printf(next_chunk(client), "data: ");
  add_error_batch(next_chunk(client), error);
  evbuffer_add_printf(next_chunk(client), "\n\n");
  send_chunk(client);
}

static void end_response(struct client* client, const pgrt_batch* last) {
  const pgrt_error* error = pgrt_batch_error(last);
  if (client->streaming) {
    if (error != NULL) send_error(client, error);
    evhttp_connection_set_closecb(evhttp_request_get_connection(client->request), NULL, NULL);
    evhttp_send_reply_end(client->request);
  } else if (error != NULL) {
    reply_library_error(client->request, error);
  } else {
    reply_error(client->request, PGRT_UNAVAILABLE, "the server is stopping");
  }
  drop_subscription(client);
}

static void free_client(struct client* client) {
  --client->feed->client_count;
  event_free(client->timer);
  free(client);
}

/* Acknowledges at once: what a client has really seen is in the id that it resumes from. */
static int32_t on_batch(void* context, const pgrt_batch* batch) {
  (void)context;
  /* NOLINTNEXTLINE(performance-no-int-to-ptr): a tag is made to carry a pointer. */
  struct client* client = (struct client*)(uintptr_t)pgrt_batch_tag(batch);
  const int32_t kind = pgrt_batch_kind(batch);
  if (kind == PGRT_BATCH_CLOSED || kind == PGRT_BATCH_ERROR) {
    if (client->request != NULL) end_response(client, batch);
    free_client(client);
  } else if (client->request != NULL) {
    send_batch(client, batch);
  }
  return 0;
}

static struct client* new_client(struct feed* feed, struct evhttp_request* request) {
  struct client* client = malloc(sizeof *client);
  struct event* timer = evtimer_new(feed->base, on_timer, client);
  if (client == NULL || timer == NULL) {
    if (timer != NULL) event_free(timer);
    free(client);
    return NULL;
  }
  *client = (struct client){.feed = feed, .request = request, .timer = timer};
  ++feed->client_count;
  return client;
}

/* The response starts with the first batch, so that a refused spec gets a status of its own. */
void feed_serve(struct evhttp_request* request, void* context) {
  if (!require_get(request)) return;
  struct feed* feed = context;
  bool initial = false;
  char* spec = spec_from_request(request, &feed->rules, &initial);
  if (spec == NULL) return;

  struct client* client = feed->client_count < feed->max_clients ? new_client(feed, request) : NULL;
  pgrt_error* error = NULL;
  if (client == NULL) {
    reply_error(request, PGRT_RESOURCE_EXHAUSTED, "the server has too many clients");
  } else if (pgrt_stream_subscribe_async(feed->stream, spec, (uintptr_t)client,
                                         &client->subscription, &error) != PGRT_OK) {
    reply_library_error(request, error);
    free_client(client);
  } else {
    client->wants_initial = initial;
    set_timer(client, feed->timeout_ms);
  }
  pgrt_error_free(error);
  free(spec);
}

int32_t feed_pump(struct feed* feed, pgrt_error** error) {
  return pgrt_stream_poll(feed->stream, 0, on_batch, NULL, error);
}
