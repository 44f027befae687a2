#include "harness.h"

#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

pgrt_error* last_error = NULL;

static int passed = 0;
static int failed = 0;

void check(int holds, const char* condition, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: %s\n", file, line, condition);
  _exit(1);
}

void check_text(const char* actual, const char* expected, const char* file, int line) {
  check(actual != NULL, "the text is NULL", file, line);
  check(strcmp(actual, expected) == 0, actual, file, line);
}

void check_call(int32_t result, int32_t code, const char* cause, const char* file, int line) {
  const char* message = last_error == NULL ? "no error" : pgrt_error_message(last_error);
  check(result == code && pgrt_error_code(last_error) == code, message, file, line);
  check(cause == NULL ? last_error == NULL : strstr(message, cause) != NULL, message, file, line);
  pgrt_error_free(last_error);
  last_error = NULL;
}

void run_sql(const char* statements) {
  PGconn* connection = PQconnectdb("options=--client-min-messages=error");
  PGresult* result = PQexec(connection, statements);
  check(PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK,
        PQerrorMessage(connection), statements, 0);
  PQclear(result);
  PQfinish(connection);
}

pgrt_batch* take(pgrt_stream* stream, int32_t kind) {
  pgrt_batch* batch = NULL;
  OK(pgrt_stream_next(stream, PATIENCE_MS, &batch, &last_error));
  CHECK(batch != NULL);
  check(pgrt_batch_kind(batch) == kind, pgrt_batch_json(batch, NULL), __FILE__, __LINE__);
  return batch;
}

void subscribe(fixture* f, const char* spec) {
  OK(pgrt_stream_subscribe(f->stream, spec, 0, &f->subscription, &last_error));
  pgrt_batch_free(take(f->stream, PGRT_BATCH_READY));
}

int owned_text_has(char* text, const char* part) {
  const int found = text != NULL && strstr(text, part) != NULL;
  pgrt_string_free(text);
  return found;
}

static void run_with_fixture(void (*test)(fixture*)) {
  fixture f = {NULL, NULL, NULL};
  OK(pgrt_uninstall(NULL, &last_error));
  run_sql(
      "DROP TABLE IF EXISTS contacts;"
      "CREATE TABLE contacts (id int PRIMARY KEY, org text, name text)");
  OK(pgrt_device_open(NULL, &f.device, &last_error));
  OK(pgrt_device_make_subscribable(f.device, "contacts", NULL, &last_error));
  OK(pgrt_stream_open(f.device, NULL, &f.stream, &last_error));
  test(&f);
  pgrt_subscription_free(f.subscription);
  pgrt_stream_free(f.stream);
  pgrt_device_free(f.device);
}

void run_test(const char* name, void (*test)(fixture*)) {
  int status = 1;
  const pid_t child = fork();
  if (child == 0) {
    alarm(2 * PATIENCE_MS / 1000);
    run_with_fixture(test);
    exit(0);
  }
  if (child > 0 && waitpid(child, &status, 0) == child && status == 0) {
    ++passed;
  } else {
    ++failed;
    fprintf(stderr, "FAILED: %s (wait status %d)\n", name, status);
  }
}

int main(void) {
  run_delivery_tests();
#ifndef FROZEN_HEADER
  run_device_tests();
  run_live_tests();
  run_writes_tests();
  run_misuse_tests();
#endif
  printf("%d passed, %d failed\n", passed, failed);
  return failed != 0;
}
