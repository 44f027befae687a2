/* Serves row changes as Server-Sent Events. One thread runs one libevent loop, in which the
 * stream's descriptor is one more thing to watch. */

#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netdb.h>
#include <pgrt/pgrt.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "feed.h"
#include "flags.h"
#include "page.h"

struct server {
  pgrt_device* device;
  struct feed feed;
  struct evhttp* http;
  struct evconnlistener* listener;
  /* Why the server could not start or go on. */
  pgrt_error* error;
};

static void on_stream_readable(evutil_socket_t fd, short events, void* context) {
  (void)fd;
  (void)events;
  struct server* server = context;
  if (feed_pump(&server->feed, &server->error) != PGRT_OK) event_base_loopbreak(server->feed.base);
}

static void on_stop_signal(evutil_socket_t number, short events, void* context) {
  (void)number;
  (void)events;
  event_base_loopbreak(((struct server*)context)->feed.base);
}

/* Out of descriptors, accepting would fail in a tight loop. It rests until the next second. */
static void on_accept_error(struct evconnlistener* listener, void* context) {
  (void)context;
  perror("pgrt-sse: cannot accept a connection");
  evconnlistener_disable(listener);
}

static void on_second(evutil_socket_t fd, short events, void* context) {
  (void)fd;
  (void)events;
  struct server* server = context;
  evconnlistener_enable(server->listener);
  char* records = NULL;
  if (pgrt_device_take_logs(server->device, &records, NULL) == PGRT_OK &&
      strcmp(records, "[]") != 0) {
    (void)fprintf(stderr, "%s\n", records);
  }
  pgrt_string_free(records);
}

/* Each client needs a descriptor, and the usual soft limit is 1,024. */
static void raise_descriptor_limit(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

static bool start_listening(struct server* server, struct flags* flags) {
  /* Left to itself, libevent would answer some methods with 501 rather than 405. */
  evhttp_set_allowed_methods(server->http, UINT16_MAX);
  evhttp_set_max_headers_size(server->http, 64L * 1024);
  evhttp_set_max_body_size(server->http, 0);
  evhttp_set_timeout(server->http, 30);
  evhttp_set_cb(server->http, "/events", feed_serve, &server->feed);
  evhttp_set_gencb(server->http, page_serve, (void*)&flags->page);

  struct evhttp_bound_socket* bound =
      evhttp_bind_socket_with_handle(server->http, flags->host, (uint16_t)flags->port);
  struct sockaddr_storage address;
  socklen_t size = sizeof address;
  char port[sizeof "65535"];
  if (bound == NULL ||
      getsockname(evhttp_bound_socket_get_fd(bound), (struct sockaddr*)&address, &size) != 0 ||
      getnameinfo((struct sockaddr*)&address, size, NULL, 0, port, sizeof port, NI_NUMERICSERV)) {
    (void)fprintf(stderr, "pgrt-sse: cannot listen on %s port %d: try another --host or --port\n",
                  flags->host, flags->port);
    return false;
  }
  server->listener = evhttp_bound_socket_get_listener(bound);
  evconnlistener_set_error_cb(server->listener, on_accept_error);
  /* libevent's backlog of 128 is too short for every client to reconnect at once. */
  listen(evhttp_bound_socket_get_fd(bound), SOMAXCONN);
  printf(address.ss_family == AF_INET6 ? "Listening on http://[%s]:%s/\n"
                                       : "Listening on http://%s:%s/\n",
         flags->host, port);
  (void)fflush(stdout);
  return true;
}

/* Runs until a signal comes or the stream fails. */
static bool run_loop(struct server* server, struct flags* flags) {
  struct event_base* base = server->feed.base;
  struct event* events[] = {
      event_new(base, -1, EV_PERSIST, on_second, server),
      event_new(base, pgrt_stream_fd(server->feed.stream), EV_READ | EV_PERSIST, on_stream_readable,
                server),
      evsignal_new(base, SIGINT, on_stop_signal, server),
      evsignal_new(base, SIGTERM, on_stop_signal, server),
  };
  const size_t count = sizeof events / sizeof events[0];
  const struct timeval second = {.tv_sec = 1};
  bool ok = true;
  for (size_t i = 0; i < count; ++i) {
    ok = ok && events[i] != NULL && event_add(events[i], i == 0 ? &second : NULL) == 0;
  }
  ok = ok && start_listening(server, flags) && event_base_dispatch(base) == 0;
  for (size_t i = 0; i < count; ++i) {
    if (events[i] != NULL) event_free(events[i]);
  }
  return ok && server->error == NULL;
}

/* Clients reconnect by themselves, here or to another server, and resume from their last id. */
static void shut_down(struct server* server) {
  if (server->feed.stream != NULL) {
    pgrt_device_close(server->device, NULL);
    while (feed_pump(&server->feed, NULL) == PGRT_OK) continue;
  }
  if (server->http != NULL) evhttp_free(server->http);
  if (server->feed.base != NULL) event_base_free(server->feed.base);
  pgrt_stream_free(server->feed.stream);
  pgrt_device_free(server->device);
  pgrt_error_free(server->error);
}

int main(int argc, char** argv) {
  struct flags flags = flags_parse(argc, argv);
  (void)signal(SIGPIPE, SIG_IGN);
  raise_descriptor_limit();

  struct server server = {.feed = {
                              .base = event_base_new(),
                              .rules = flags.rules,
                              .max_clients = flags.max_clients,
                              .keep_alive_ms = flags.keep_alive_ms,
                              .timeout_ms = flags.timeout_ms,
                          }};
  if (server.feed.base != NULL) server.http = evhttp_new(server.feed.base);
  const bool ok =
      server.http != NULL &&
      pgrt_device_open(flags.device_options, &server.device, &server.error) == PGRT_OK &&
      pgrt_stream_open(server.device, NULL, &server.feed.stream, &server.error) == PGRT_OK &&
      run_loop(&server, &flags);
  if (server.error != NULL) {
    (void)fprintf(stderr, "pgrt-sse: %s\n", pgrt_error_message(server.error));
  }
  shut_down(&server);
  flags_free(&flags);
  return ok ? 0 : 1;
}
