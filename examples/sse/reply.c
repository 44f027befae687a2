#include "reply.h"

#include <event2/buffer.h>
#include <jansson.h>
#include <pgrt/pgrt.h>
#include <stdarg.h>

static int http_status(int32_t code) {
  switch (code) {
    case PGRT_INVALID_ARGUMENT:
      return 400;
    case PGRT_PERMISSION_DENIED:
      return 403;
    case PGRT_NOT_FOUND:
      return 404;
    case PGRT_FAILED_PRECONDITION:
      return 409;
    case PGRT_ABORTED:
    case PGRT_CANCELLED:
    case PGRT_DEADLINE_EXCEEDED:
    case PGRT_RESOURCE_EXHAUSTED:
    case PGRT_UNAVAILABLE:
      return 503;
    default:
      return 500;
  }
}

static int append_to_buffer(const char* text, size_t size, void* buffer) {
  return evbuffer_add(buffer, text, size);
}

void reply_error(struct evhttp_request* request, int32_t code, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  json_t* message = json_vsprintf(format, arguments);
  va_end(arguments);

  json_t* body = json_pack("{s:s,s:o?}", "code", pgrt_code_name(code), "message", message);
  struct evbuffer* output = evhttp_request_get_output_buffer(request);
  json_dump_callback(body, append_to_buffer, output, JSON_COMPACT);
  json_decref(body);
  evbuffer_add(output, "\n", 1);

  const int status = http_status(code);
  if (status == 503) set_header(request, "Retry-After", "1");
  set_header(request, "Content-Type", "application/json");
  set_header(request, "X-Content-Type-Options", "nosniff");
  evhttp_send_reply(request, status, NULL, NULL);
}

bool require_get(struct evhttp_request* request) {
  if (evhttp_request_get_command(request) == EVHTTP_REQ_GET) return true;
  set_header(request, "Allow", "GET");
  evhttp_send_reply(request, HTTP_BADMETHOD, "Only GET Is Allowed", NULL);
  return false;
}

void set_header(struct evhttp_request* request, const char* name, const char* value) {
  evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}
