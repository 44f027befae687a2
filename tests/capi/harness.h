#ifndef PGRT_TESTS_CAPI_HARNESS_H_
#define PGRT_TESTS_CAPI_HARNESS_H_

#include <pgrt/pgrt.h>
#include <string.h>

#define PATIENCE_MS 30000
#define CONTACTS "{\"table\": \"contacts\"}"

/* A failed check ends its test, which runs in a process of its own. */
#define CHECK(condition) check((condition) != 0, #condition, __FILE__, __LINE__)
#define CHECK_TEXT(actual, expected) check_text(actual, expected, __FILE__, __LINE__)
/* For a call whose last argument is `&last_error`. The message must contain `cause`. */
#define FAILS(call, code, cause) check_call(call, code, cause, __FILE__, __LINE__)
#define OK(call) FAILS(call, PGRT_OK, NULL)

extern pgrt_error* last_error;

void check(int holds, const char* condition, const char* file, int line);
void check_text(const char* actual, const char* expected, const char* file, int line);
void check_call(int32_t result, int32_t code, const char* cause, const char* file, int line);

/* Each test has an open device and stream, and the subscribable table
 * contacts(id int PRIMARY KEY, org text, name text). What is not NULL afterwards is freed. */
typedef struct {
  pgrt_device* device;
  pgrt_stream* stream;
  pgrt_subscription* subscription;
} fixture;

void run_test(const char* name, void (*test)(fixture*));
#define RUN(test) run_test(#test, test)

void run_sql(const char* statements);
/* Waits for a batch, which must be of this kind. */
pgrt_batch* take(pgrt_stream* stream, int32_t kind);
/* Sets the fixture's subscription, and takes its `ready`. */
void subscribe(fixture* f, const char* spec);
/* Whether `text` holds `part`. Frees `text`. */
int owned_text_has(char* text, const char* part);

void run_delivery_tests(void);
void run_device_tests(void);
void run_live_tests(void);
void run_misuse_tests(void);
void run_writes_tests(void);

#endif /* PGRT_TESTS_CAPI_HARNESS_H_ */
