#include "spec.h"

#include <event2/keyvalq_struct.h>
#include <jansson.h>
#include <pgrt/pgrt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "reply.h"

static bool equals(const char* a, const char* b) { return strcmp(a, b) == 0; }

static bool is_utf8_text(const char* text) {
  json_t* string = json_string(text);
  const bool valid = string != NULL;
  json_decref(string);
  return valid;
}

static json_t* split_at_commas(const char* text) {
  json_t* list = json_array();
  for (;;) {
    const size_t size = strcspn(text, ",");
    json_array_append_new(list, json_stringn(text, size));
    if (text[size] == '\0') return list;
    text += size + 1;
  }
}

/* Returns what is wrong with the parameter, or NULL once it is in `spec`. Only the keys named here
 * reach the library, so a client has no way to pass SQL, a role, settings or a name. */
static const char* add_parameter(json_t* spec, const char* name, const char* value) {
  if (json_object_get(spec, name) != NULL) return "is given twice";
  if (!is_utf8_text(value)) return "is not UTF-8";
  if (equals(name, "table") || equals(name, "condition") || equals(name, "after")) {
    json_object_set_new(spec, name, json_string(value));
  } else if (equals(name, "ops") || equals(name, "fields") || equals(name, "columns")) {
    json_object_set_new(spec, name, split_at_commas(value));
  } else if (equals(name, "initial")) {
    if (!equals(value, "true") && !equals(value, "false")) return "must be true or false";
    json_object_set_new(spec, name, json_boolean(equals(value, "true")));
  } else {
    return "is unknown: use table, condition, ops, fields, columns, initial or after";
  }
  return NULL;
}

static bool add_query(struct evhttp_request* request, json_t* spec) {
  const char* query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
  if (query == NULL) return true;
  struct evkeyvalq parameters;
  if (strstr(query, "%00") != NULL || evhttp_parse_query_str(query, &parameters) != 0) {
    reply_error(request, PGRT_INVALID_ARGUMENT,
                "the query must be percent-encoded name=value pairs, without NUL");
    return false;
  }
  const char* problem = NULL;
  for (const struct evkeyval* parameter = parameters.tqh_first;
       parameter != NULL && problem == NULL; parameter = parameter->next.tqe_next) {
    problem = add_parameter(spec, parameter->key, parameter->value);
    if (problem != NULL) {
      reply_error(request, PGRT_INVALID_ARGUMENT, "parameter \"%s\" %s",
                  is_utf8_text(parameter->key) ? parameter->key : "?", problem);
    }
  }
  evhttp_clear_headers(&parameters);
  return problem == NULL;
}

/* A browser reconnects with its first URL, so the header overrides where that said to start. */
static bool add_last_event_id(struct evhttp_request* request, json_t* spec) {
  const char* id = evhttp_find_header(evhttp_request_get_input_headers(request), "Last-Event-ID");
  if (id == NULL || *id == '\0') return true;
  json_object_del(spec, "initial");
  if (json_object_set_new(spec, "after", json_string(id)) == 0) return true;
  reply_error(request, PGRT_INVALID_ARGUMENT, "Last-Event-ID is not a position");
  return false;
}

/* The place to authenticate a request, and to set its user's `role` and `settings`. */
static bool authorize(struct evhttp_request* request, const struct access_rules* rules,
                      json_t* spec) {
  const char* table = json_string_value(json_object_get(spec, "table"));
  if (table == NULL) {
    reply_error(request, PGRT_INVALID_ARGUMENT, "parameter \"table\" is required");
    return false;
  }
  if (rules->role != NULL && json_object_set_new(spec, "role", json_string(rules->role)) != 0) {
    reply_error(request, PGRT_INTERNAL, "the server's role is not UTF-8");
    return false;
  }
  for (size_t i = 0; i < rules->table_count; ++i) {
    if (equals(table, rules->tables[i])) return true;
  }
  reply_error(request, PGRT_NOT_FOUND, "table \"%s\" is not served here", table);
  return false;
}

/* Whether `_exists` is a key anywhere in the value. It would reach tables that are not served. */
static bool has_exists(json_t* value) {
  if (json_object_get(value, "_exists") != NULL) return true;
  for (void* at = json_object_iter(value); at != NULL; at = json_object_iter_next(value, at)) {
    if (has_exists(json_object_iter_value(at))) return true;
  }
  for (size_t i = 0; i < json_array_size(value); ++i) {
    if (has_exists(json_array_get(value, i))) return true;
  }
  return false;
}

/* The condition goes in as typed, as parsing and printing would round its numbers. That is safe
 * only because it is first shown to be one whole JSON value, which cannot add keys to the spec. */
static char* print_spec(struct evhttp_request* request, json_t* spec) {
  const char* given = json_string_value(json_object_get(spec, "condition"));
  const char* condition = given == NULL ? "{}" : given;
  json_error_t error;
  /* Of two members with one key, the check below would see only the last. */
  json_t* parsed = json_loads(condition, JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, &error);
  if (parsed == NULL) {
    reply_error(request, PGRT_INVALID_ARGUMENT, "parameter \"condition\" is not a JSON object: %s",
                is_utf8_text(error.text) ? error.text : "syntax error");
    return NULL;
  }
  const bool reaches_other_tables = has_exists(parsed);
  json_decref(parsed);
  if (reaches_other_tables) {
    reply_error(request, PGRT_INVALID_ARGUMENT,
                "parameter \"condition\" has _exists, but live queries are not served here");
    return NULL;
  }

  json_t* others = json_copy(spec);
  json_object_del(others, "condition");
  char* members = json_dumps(others, JSON_COMPACT | JSON_EMBED);
  json_decref(others);
  char* text = NULL;
  if (members != NULL) {
    const size_t size = strlen(members) + strlen(condition) + sizeof "{,\"condition\":}";
    text = malloc(size);
    if (text != NULL) (void)snprintf(text, size, "{%s,\"condition\":%s}", members, condition);
  }
  free(members);
  if (text == NULL) reply_error(request, PGRT_RESOURCE_EXHAUSTED, "out of memory");
  return text;
}

char* spec_from_request(struct evhttp_request* request, const struct access_rules* rules,
                        bool* initial) {
  json_t* spec = json_object();
  char* text = NULL;
  if (add_query(request, spec) && add_last_event_id(request, spec) &&
      authorize(request, rules, spec)) {
    *initial = json_is_true(json_object_get(spec, "initial"));
    text = print_spec(request, spec);
  }
  json_decref(spec);
  return text;
}
