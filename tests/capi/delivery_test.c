/* Also built against the header of release 1.0, so it calls nothing that was added later. */

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "harness.h"

static void an_update_has_every_part(fixture* f) {
  size_t size = 0;
  run_sql("INSERT INTO contacts VALUES (7, 'acme', 'Ada')");
  OK(pgrt_stream_subscribe(f->stream, CONTACTS, UINT64_MAX, &f->subscription, &last_error));
  pgrt_batch_free(take(f->stream, PGRT_BATCH_READY));
  run_sql("UPDATE contacts SET name = NULL");

  pgrt_batch* batch = take(f->stream, PGRT_BATCH_EVENTS);
  CHECK(pgrt_batch_tag(batch) == UINT64_MAX);
  CHECK(pgrt_subscription_tag(f->subscription) == UINT64_MAX);
  CHECK_TEXT(pgrt_batch_subscription(batch), pgrt_subscription_id(f->subscription));
  CHECK(pgrt_batch_gap_reason(batch) == 0 && pgrt_batch_error(batch) == NULL);
  CHECK(pgrt_batch_size(batch) == 1 && pgrt_item_op(batch, 0) == PGRT_OP_UPDATE);
  CHECK_TEXT(pgrt_item_table(batch, 0), "public.contacts");
  CHECK(pgrt_item_txid(batch, 0) > 2);
  CHECK(llabs(pgrt_item_time_micros(batch, 0) / 1000000 - time(NULL)) < 600);
  CHECK_TEXT(pgrt_item_key(batch, 0), "{\"id\":7}");
  CHECK_TEXT(pgrt_item_row(batch, 0), "{\"id\":7,\"org\":\"acme\",\"name\":null}");
  CHECK_TEXT(pgrt_item_old(batch, 0), "{\"id\":7,\"org\":\"acme\",\"name\":\"Ada\"}");
  CHECK_TEXT(pgrt_item_patch(batch, 0), "{\"name\":null}");
  CHECK_TEXT(pgrt_item_value(batch, 0, "id"), "7");
  CHECK_TEXT(pgrt_item_value(batch, 0, "name"), "null");
  CHECK_TEXT(pgrt_item_old_value(batch, 0, "name"), "\"Ada\"");
  CHECK(pgrt_item_value(batch, 0, "absent") == NULL && pgrt_item_value(batch, 0, NULL) == NULL);

  const char* json = pgrt_batch_json(batch, &size);
  CHECK(strlen(json) == size);
  CHECK(strstr(json, pgrt_item_json(batch, 0)) && strstr(json, pgrt_batch_position(batch)));
  CHECK(strstr(pgrt_item_json(batch, 0), pgrt_item_id(batch, 0)));
  CHECK(pgrt_item_op(batch, 1) == 0 && pgrt_item_row(batch, (size_t)-1) == NULL);
  pgrt_batch_free(batch);
}

static void each_op_carries_only_its_parts(fixture* f) {
  static const int32_t ops[] = {PGRT_OP_LEAVE, PGRT_OP_ENTER, PGRT_OP_DELETE, PGRT_OP_INSERT,
                                PGRT_OP_TRUNCATE};
  run_sql("INSERT INTO contacts VALUES (1, 'a')");
  OK(pgrt_stream_subscribe_async(
      f->stream, "{\"table\": \"contacts\", \"condition\": {\"org\": \"a\"}, \"initial\": true}", 0,
      &f->subscription, &last_error));
  pgrt_batch* batch = take(f->stream, PGRT_BATCH_EVENTS);
  CHECK(pgrt_item_op(batch, 0) == PGRT_OP_INITIAL && pgrt_batch_position(batch) == NULL);
  pgrt_batch_free(batch);
  pgrt_batch_free(take(f->stream, PGRT_BATCH_READY));

  run_sql(
      "UPDATE contacts SET org = 'b'; UPDATE contacts SET org = 'a'; DELETE FROM contacts;"
      "INSERT INTO contacts VALUES (2, 'a'); TRUNCATE contacts");
  for (size_t seen = 0; seen < 5; pgrt_batch_free(batch)) {
    batch = take(f->stream, PGRT_BATCH_EVENTS);
    for (size_t i = 0; i < pgrt_batch_size(batch); ++i, ++seen) {
      CHECK(seen < 5 && pgrt_item_op(batch, i) == ops[seen]);
      CHECK(pgrt_item_old(batch, i) == NULL && pgrt_item_patch(batch, i) == NULL);
      CHECK((pgrt_item_row(batch, i) == NULL) == (ops[seen] == PGRT_OP_TRUNCATE));
      CHECK((pgrt_item_key(batch, i) == NULL) == (ops[seen] == PGRT_OP_TRUNCATE));
    }
  }
}

static int32_t keep_and_reject(void* user, const pgrt_batch* batch) {
  OK(pgrt_batch_copy(batch, user, &last_error));
  return 1;
}

static int32_t accept_batch(void* user, const pgrt_batch* batch) {
  CHECK_TEXT(pgrt_item_id(batch, 0), pgrt_item_id(user, 0));
  return 0;
}

static void a_batch_returns_until_it_is_acknowledged(fixture* f) {
  pgrt_batch* kept = NULL;
  subscribe(f, CONTACTS);
  run_sql("INSERT INTO contacts VALUES (1)");
  OK(pgrt_stream_poll(f->stream, PATIENCE_MS, keep_and_reject, &kept, &last_error));
  CHECK_TEXT(pgrt_item_value(kept, 0, "id"), "1");

  pgrt_batch* again = take(f->stream, PGRT_BATCH_EVENTS);
  CHECK_TEXT(pgrt_item_id(again, 0), pgrt_item_id(kept, 0));
  OK(pgrt_stream_reject(f->stream, again, &last_error));
  OK(pgrt_stream_poll(f->stream, PATIENCE_MS, accept_batch, kept, &last_error));
  pgrt_batch_free(again);
  pgrt_batch_free(kept);

  run_sql("INSERT INTO contacts VALUES (2)");
  for (int attempt = 0; attempt < 2; ++attempt) {
    again = take(f->stream, PGRT_BATCH_EVENTS);
    CHECK_TEXT(pgrt_item_value(again, 0, "id"), "2");
    OK((attempt == 0 ? pgrt_stream_reject : pgrt_stream_ack)(f->stream, again, &last_error));
    pgrt_batch_free(again);
  }
}

static void a_subscription_pauses_resumes_and_is_cancelled(fixture* f) {
  char* position = NULL;
  int32_t mode = 0;
  pgrt_batch* none = NULL;
  subscribe(f, "{\"table\": \"contacts\", \"condition\": {\"id\": 1}}");
  OK(pgrt_subscription_match_mode(f->subscription, &mode, &last_error));
  CHECK(mode == PGRT_MATCH_INDEXED);
  OK(pgrt_subscription_position(f->subscription, &position, &last_error));
  CHECK(strlen(position) > 0);
  pgrt_string_free(position);

  OK(pgrt_subscription_pause(f->subscription, &last_error));
  run_sql("INSERT INTO contacts VALUES (1)");
  OK(pgrt_stream_next(f->stream, 300, &none, &last_error));
  CHECK(none == NULL);
  OK(pgrt_subscription_resume(f->subscription, &last_error));
  pgrt_batch_free(take(f->stream, PGRT_BATCH_EVENTS));
  OK(pgrt_subscription_cancel(f->subscription, &last_error));
  pgrt_batch_free(take(f->stream, PGRT_BATCH_CLOSED));
}

static void the_descriptor_is_readable_while_a_batch_waits(fixture* f) {
  struct pollfd watched = {pgrt_stream_fd(f->stream), POLLIN, 0};
  CHECK(poll(&watched, 1, 0) == 0);
  OK(pgrt_stream_subscribe_async(f->stream, "{\"table\": \"nope\"}", 0, &f->subscription,
                                 &last_error));
  CHECK(poll(&watched, 1, PATIENCE_MS) == 1);
  pgrt_batch* batch = take(f->stream, PGRT_BATCH_ERROR);
  CHECK(pgrt_error_code(pgrt_batch_error(batch)) == PGRT_NOT_FOUND);
  CHECK(strstr(pgrt_error_message(pgrt_batch_error(batch)), "nope"));
  pgrt_batch_free(batch);
}

static pgrt_stream* volatile stream_to_interrupt;

static void interrupt_stream(int signal_number) {
  (void)signal_number;
  pgrt_stream_interrupt(stream_to_interrupt);
}

static void* signal_self(void* unused) {
  raise(SIGUSR1);
  return unused;
}

static void a_signal_handler_interrupts_an_endless_wait(fixture* f) {
  pthread_t thread;
  pgrt_batch* none = NULL;
  stream_to_interrupt = f->stream;
  signal(SIGUSR1, interrupt_stream);
  CHECK(pthread_create(&thread, NULL, signal_self, NULL) == 0);
  OK(pgrt_stream_next(f->stream, -1, &none, &last_error));
  CHECK(none == NULL && pthread_join(thread, NULL) == 0);
}

static void* read_every_item(void* batch) {
  const char* first = pgrt_item_row(batch, 0);
  for (size_t i = 0; i < pgrt_batch_size(batch); ++i) {
    CHECK(strtoul(pgrt_item_value(batch, i, "id"), NULL, 10) == i);
    CHECK(strstr(pgrt_item_json(batch, i), pgrt_item_row(batch, i)));
  }
  CHECK_TEXT(first, "{\"id\":0,\"org\":null,\"name\":null}");
  return (void*)first;
}

static void threads_share_a_batch_and_its_text_stays_put(fixture* f) {
  pthread_t threads[4];
  subscribe(f, CONTACTS);
  run_sql("INSERT INTO contacts SELECT generate_series(0, 3000)");
  pgrt_batch* batch = take(f->stream, PGRT_BATCH_EVENTS);
  for (int i = 0; i < 4; ++i) CHECK(pthread_create(&threads[i], NULL, read_every_item, batch) == 0);
  for (int i = 0; i < 4; ++i) {
    void* first = NULL;
    CHECK(pthread_join(threads[i], &first) == 0 && first == pgrt_item_row(batch, 0));
  }
  pgrt_batch_free(batch);
}

void run_delivery_tests(void) {
  RUN(an_update_has_every_part);
  RUN(each_op_carries_only_its_parts);
  RUN(a_batch_returns_until_it_is_acknowledged);
  RUN(a_subscription_pauses_resumes_and_is_cancelled);
  RUN(the_descriptor_is_readable_while_a_batch_waits);
  RUN(a_signal_handler_interrupts_an_endless_wait);
  RUN(threads_share_a_batch_and_its_text_stays_put);
}
