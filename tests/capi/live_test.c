#include "harness.h"

#define FIRST_TWO "{\"table\": \"contacts\", \"order_by\": [{\"name\": \"asc\"}], \"limit\": 2}"

static void take_and_acknowledge(fixture* f, int32_t kind) {
  pgrt_batch* batch = take(f->stream, kind);
  OK(pgrt_stream_ack(f->stream, batch, &last_error));
  pgrt_batch_free(batch);
}

static void a_live_query_places_its_rows_scrolls_and_starts_over(fixture* f) {
  char* json = NULL;
  run_sql("INSERT INTO contacts VALUES (1, 'a', 'Cy'), (2, 'a', 'Bo'), (3, 'a', 'Ada')");
  OK(pgrt_stream_subscribe(f->stream, FIRST_TWO, 0, &f->subscription, &last_error));
  pgrt_batch* batch = take(f->stream, PGRT_BATCH_EVENTS);
  CHECK(pgrt_batch_size(batch) == 2);
  CHECK(pgrt_item_index(batch, 0) == 0 && pgrt_item_index(batch, 1) == 1);
  CHECK(pgrt_item_index(batch, 2) == -1);
  CHECK_TEXT(pgrt_item_value(batch, 1, "name"), "\"Bo\"");
  pgrt_batch_free(batch);
  take_and_acknowledge(f, PGRT_BATCH_READY);
  OK(pgrt_subscription_dependencies(f->subscription, &json, &last_error));
  CHECK(owned_text_has(json, "[{\"table\":\"public.contacts\",\"through\":\"query\""));

  FAILS(pgrt_subscription_set_limit(f->subscription, 0, &last_error), PGRT_INVALID_ARGUMENT,
        "1 or more");
  OK(pgrt_subscription_set_limit(f->subscription, 3, &last_error));
  batch = take(f->stream, PGRT_BATCH_EVENTS);
  CHECK(pgrt_batch_size(batch) == 1 && pgrt_item_op(batch, 0) == PGRT_OP_ENTER);
  CHECK(pgrt_item_index(batch, 0) == 2);
  OK(pgrt_stream_reject(f->stream, batch, &last_error));
  pgrt_batch_free(batch);

  take_and_acknowledge(f, PGRT_BATCH_RESET);
  batch = take(f->stream, PGRT_BATCH_EVENTS);
  CHECK(pgrt_batch_size(batch) == 3 && pgrt_item_op(batch, 0) == PGRT_OP_INITIAL);
  pgrt_batch_free(batch);
  CHECK_TEXT(pgrt_batch_kind_name(PGRT_BATCH_RESET), "reset");
}

static void a_feed_has_marks_but_no_places_limit_or_dependencies(fixture* f) {
  char* json = NULL;
  subscribe(f, "{\"table\": \"contacts\", \"marks\": true}");
  take_and_acknowledge(f, PGRT_BATCH_MARK);
  run_sql("INSERT INTO contacts VALUES (1)");
  pgrt_batch* batch = take(f->stream, PGRT_BATCH_EVENTS);
  CHECK(pgrt_item_index(batch, 0) == -1);
  pgrt_batch_free(batch);
  batch = take(f->stream, PGRT_BATCH_MARK);
  CHECK(pgrt_batch_position(batch) != NULL && pgrt_batch_size(batch) == 0);
  pgrt_batch_free(batch);
  CHECK_TEXT(pgrt_batch_kind_name(PGRT_BATCH_MARK), "mark");

  FAILS(pgrt_subscription_set_limit(f->subscription, 1, &last_error), PGRT_FAILED_PRECONDITION,
        "order_by");
  OK(pgrt_subscription_dependencies(f->subscription, &json, &last_error));
  CHECK_TEXT(json, "[]");
  pgrt_string_free(json);
}

void run_live_tests(void) {
  RUN(a_live_query_places_its_rows_scrolls_and_starts_over);
  RUN(a_feed_has_marks_but_no_places_limit_or_dependencies);
}
