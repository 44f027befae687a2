#include "harness.h"

static void a_requested_mark_follows_a_write_and_includes_it(fixture* f) {
  uint64_t request = 0;
  int32_t includes = 0;
  subscribe(f, CONTACTS);
  run_sql("INSERT INTO contacts VALUES (1)");
  OK(pgrt_subscription_mark(f->subscription, &request, &last_error));
  pgrt_batch* batch = take(f->stream, PGRT_BATCH_EVENTS);
  const uint64_t txid = pgrt_item_txid(batch, 0);
  CHECK(pgrt_batch_request(batch) == 0 && pgrt_item_context(batch, 0) == NULL);
  pgrt_batch_free(batch);

  batch = take(f->stream, PGRT_BATCH_MARK);
  CHECK(request > 0 && pgrt_batch_request(batch) == request);
  const char* position = pgrt_batch_position(batch);
  OK(pgrt_position_includes(position, txid + 1000000, &includes, &last_error));
  CHECK(includes == 0);
  OK(pgrt_position_includes(position, txid, &includes, &last_error));
  CHECK(includes == 1);
  FAILS(pgrt_position_includes(position, 0, &includes, &last_error), PGRT_INVALID_ARGUMENT, "txid");
  FAILS(pgrt_position_includes(NULL, 1, &includes, &last_error), PGRT_INVALID_ARGUMENT, "position");
  pgrt_batch_free(batch);

  OK(pgrt_subscription_cancel(f->subscription, &last_error));
  FAILS(pgrt_subscription_mark(f->subscription, &request, &last_error), PGRT_FAILED_PRECONDITION,
        "ended");
  CHECK(request == 0);
}

static void a_change_names_its_writer_and_shows_in_the_metrics(fixture* f) {
  char* text = NULL;
  pgrt_options* capture = NULL;
  OK(pgrt_options_new(PGRT_OPTIONS_CAPTURE, &capture, &last_error));
  OK(pgrt_options_set(capture, "context", "app.user_id", &last_error));
  OK(pgrt_device_make_subscribable(f->device, "contacts", capture, &last_error));
  pgrt_options_free(capture);
  subscribe(f, "{\"table\": \"contacts\", \"context\": true}");
  run_sql("SET app.user_id = 7; INSERT INTO contacts VALUES (1)");
  pgrt_batch* batch = take(f->stream, PGRT_BATCH_EVENTS);
  CHECK_TEXT(pgrt_item_context(batch, 0), "{\"app.user_id\":\"7\"}");
  pgrt_batch_free(batch);

  OK(pgrt_device_prometheus(f->device, &text, &last_error));
  CHECK(owned_text_has(text, "# TYPE pgrt_items_delivered_total counter\n"));
  OK(pgrt_status_prometheus(NULL, &text, &last_error));
  CHECK(owned_text_has(text, "\npgrt_database_tables 1\n"));
}

void run_writes_tests(void) {
  RUN(a_requested_mark_follows_a_write_and_includes_it);
  RUN(a_change_names_its_writer_and_shows_in_the_metrics);
}
