#include "harness.h"

#define REFUSES_NULL(call) FAILS(call, PGRT_INVALID_ARGUMENT, "must not be NULL")

static int32_t never_called(void* user, const pgrt_batch* batch) {
  CHECK(user == NULL && batch == NULL);
  return 0;
}

static void null_handles_are_errors_and_outputs_are_cleared(fixture* f) {
  char stale[] = "stale";
  char* text = stale;
  int32_t mode = 1;
  pgrt_stream* stream = f->stream;
  pgrt_subscription* subscription = NULL;
  pgrt_batch* batch = NULL;
  REFUSES_NULL(pgrt_options_set(NULL, "dsn", "", &last_error));
  REFUSES_NULL(pgrt_device_make_subscribable(NULL, "t", NULL, &last_error));
  REFUSES_NULL(pgrt_device_remove_subscribable(NULL, "t", &last_error));
  REFUSES_NULL(pgrt_device_list_permanent(NULL, &text, &last_error));
  REFUSES_NULL(pgrt_device_create_permanent(NULL, CONTACTS, NULL, &last_error));
  REFUSES_NULL(pgrt_device_delete_permanent(NULL, "name", &last_error));
  REFUSES_NULL(pgrt_device_statistics(NULL, &text, &last_error));
  REFUSES_NULL(pgrt_device_take_logs(NULL, &text, &last_error));
  REFUSES_NULL(pgrt_device_close(NULL, &last_error));
  REFUSES_NULL(pgrt_stream_open(NULL, NULL, &stream, &last_error));
  REFUSES_NULL(pgrt_stream_subscribe(NULL, CONTACTS, 0, &subscription, &last_error));
  REFUSES_NULL(pgrt_stream_subscribe_async(NULL, CONTACTS, 0, &subscription, &last_error));
  REFUSES_NULL(pgrt_stream_poll(NULL, 0, never_called, NULL, &last_error));
  REFUSES_NULL(pgrt_stream_next(NULL, 0, &batch, &last_error));
  REFUSES_NULL(pgrt_stream_ack(NULL, NULL, &last_error));
  REFUSES_NULL(pgrt_stream_reject(NULL, NULL, &last_error));
  REFUSES_NULL(pgrt_subscription_pause(NULL, &last_error));
  REFUSES_NULL(pgrt_subscription_resume(NULL, &last_error));
  REFUSES_NULL(pgrt_subscription_cancel(NULL, &last_error));
  REFUSES_NULL(pgrt_subscription_position(NULL, &text, &last_error));
  REFUSES_NULL(pgrt_subscription_match_mode(NULL, &mode, &last_error));
  REFUSES_NULL(pgrt_subscription_statistics(NULL, &text, &last_error));
  REFUSES_NULL(pgrt_subscription_dependencies(NULL, &text, &last_error));
  REFUSES_NULL(pgrt_subscription_set_limit(NULL, 1, &last_error));
  REFUSES_NULL(pgrt_batch_copy(NULL, &batch, &last_error));
  CHECK(text == NULL && mode == 0 && stream == NULL);
  CHECK(pgrt_device_close(NULL, NULL) == PGRT_INVALID_ARGUMENT);
}

static void null_arguments_are_errors(fixture* f) {
  subscribe(f, CONTACTS);
  pgrt_subscription* subscription = NULL;
  REFUSES_NULL(pgrt_options_new(PGRT_OPTIONS_DEVICE, NULL, &last_error));
  REFUSES_NULL(pgrt_status(NULL, NULL, &last_error));
  REFUSES_NULL(pgrt_device_open(NULL, NULL, &last_error));
  REFUSES_NULL(pgrt_device_make_subscribable(f->device, NULL, NULL, &last_error));
  REFUSES_NULL(pgrt_device_remove_subscribable(f->device, NULL, &last_error));
  REFUSES_NULL(pgrt_device_list_permanent(f->device, NULL, &last_error));
  REFUSES_NULL(pgrt_device_create_permanent(f->device, NULL, NULL, &last_error));
  REFUSES_NULL(pgrt_device_delete_permanent(f->device, NULL, &last_error));
  REFUSES_NULL(pgrt_device_statistics(f->device, NULL, &last_error));
  REFUSES_NULL(pgrt_device_take_logs(f->device, NULL, &last_error));
  REFUSES_NULL(pgrt_stream_open(f->device, NULL, NULL, &last_error));
  REFUSES_NULL(pgrt_stream_subscribe(f->stream, NULL, 0, &subscription, &last_error));
  REFUSES_NULL(pgrt_stream_subscribe(f->stream, CONTACTS, 0, NULL, &last_error));
  REFUSES_NULL(pgrt_stream_poll(f->stream, 0, NULL, NULL, &last_error));
  REFUSES_NULL(pgrt_stream_next(f->stream, 0, NULL, &last_error));
  REFUSES_NULL(pgrt_stream_ack(f->stream, NULL, &last_error));
  REFUSES_NULL(pgrt_stream_reject(f->stream, NULL, &last_error));
  REFUSES_NULL(pgrt_subscription_position(f->subscription, NULL, &last_error));
  REFUSES_NULL(pgrt_subscription_match_mode(f->subscription, NULL, &last_error));
  REFUSES_NULL(pgrt_subscription_dependencies(f->subscription, NULL, &last_error));
  REFUSES_NULL(pgrt_subscription_statistics(f->subscription, NULL, &last_error));
}

static void accessors_and_frees_accept_null(fixture* f) {
  size_t size = 1;
  (void)f;
  CHECK(!pgrt_error_code(NULL) && !pgrt_error_message(NULL) && !pgrt_error_sqlstate(NULL));
  CHECK(!pgrt_device_id(NULL) && pgrt_stream_fd(NULL) == -1);
  CHECK(!pgrt_subscription_id(NULL) && !pgrt_subscription_tag(NULL));
  CHECK(!pgrt_batch_kind(NULL) && !pgrt_batch_tag(NULL) && !pgrt_batch_subscription(NULL));
  CHECK(!pgrt_batch_position(NULL) && !pgrt_batch_gap_reason(NULL) && !pgrt_batch_error(NULL));
  CHECK(!pgrt_batch_json(NULL, &size) && size == 0 && !pgrt_batch_size(NULL));
  CHECK(!pgrt_batch_warning(NULL));
  CHECK(!pgrt_item_op(NULL, 0) && !pgrt_item_id(NULL, 0) && !pgrt_item_table(NULL, 0));
  CHECK(pgrt_item_index(NULL, 0) == -1);
  CHECK(!pgrt_item_txid(NULL, 0) && !pgrt_item_time_micros(NULL, 0) && !pgrt_item_key(NULL, 0));
  CHECK(!pgrt_item_row(NULL, 0) && !pgrt_item_old(NULL, 0) && !pgrt_item_patch(NULL, 0));
  CHECK(!pgrt_item_value(NULL, 0, "id") && !pgrt_item_old_value(NULL, 0, "id"));
  CHECK(!pgrt_item_json(NULL, 0));
  pgrt_stream_interrupt(NULL);
  pgrt_string_free(NULL);
  pgrt_error_free(NULL);
  pgrt_options_free(NULL);
  pgrt_device_free(NULL);
  pgrt_stream_free(NULL);
  pgrt_subscription_free(NULL);
  pgrt_batch_free(NULL);
}

static void constants_have_names_and_other_numbers_have_none(fixture* f) {
  (void)f;
  CHECK_TEXT(pgrt_code_name(PGRT_INVALID_ARGUMENT), "invalid_argument");
  CHECK_TEXT(pgrt_batch_kind_name(PGRT_BATCH_GAP), "gap");
  CHECK_TEXT(pgrt_gap_reason_name(PGRT_GAP_REWOUND), "rewound");
  CHECK_TEXT(pgrt_op_name(PGRT_OP_LEAVE), "leave");
  CHECK_TEXT(pgrt_match_mode_name(PGRT_MATCH_INDEXED_POSTGRES), "indexed_postgres");
  CHECK_TEXT(pgrt_code_name(-5), "unknown");
  CHECK_TEXT(pgrt_op_name(256 + PGRT_OP_INSERT), "unknown");
  CHECK_TEXT(pgrt_gap_reason_name(0), "");
}

static void a_refused_spec_puts_nothing_on_the_stream(fixture* f) {
  pgrt_batch* none = NULL;
  FAILS(pgrt_stream_subscribe_async(f->stream, "{\"table\"", 0, &f->subscription, &last_error),
        PGRT_INVALID_ARGUMENT, "JSON");
  FAILS(pgrt_stream_subscribe(f->stream, "{\"table\": \"nope\"}", 0, &f->subscription, &last_error),
        PGRT_NOT_FOUND, "nope");
  OK(pgrt_stream_next(f->stream, 0, &none, &last_error));
  CHECK(none == NULL && f->subscription == NULL);
}

static void a_batch_of_another_stream_is_refused(fixture* f) {
  pgrt_stream* other = NULL;
  OK(pgrt_stream_open(f->device, NULL, &other, &last_error));
  OK(pgrt_stream_subscribe(f->stream, CONTACTS, 0, &f->subscription, &last_error));
  pgrt_batch* batch = take(f->stream, PGRT_BATCH_READY);
  FAILS(pgrt_stream_ack(other, batch, &last_error), PGRT_INVALID_ARGUMENT, "stream");
  FAILS(pgrt_stream_reject(other, batch, &last_error), PGRT_INVALID_ARGUMENT, "stream");
  pgrt_batch_free(batch);
  pgrt_stream_free(other);
}

/* Each of the order's four base-4 digits names a handle. Those that remain must stay usable. */
static void free_in_order(int order, const char* spec) {
  fixture f = {NULL, NULL, NULL};
  OK(pgrt_device_open(NULL, &f.device, &last_error));
  OK(pgrt_stream_open(f.device, NULL, &f.stream, &last_error));
  OK(pgrt_stream_subscribe(f.stream, spec, 9, &f.subscription, &last_error));
  pgrt_batch* batch = take(f.stream, PGRT_BATCH_EVENTS);
  for (int step = 0; step < 4; ++step, order /= 4) {
    if (order % 4 == 0) pgrt_device_free(f.device), f.device = NULL;
    if (order % 4 == 1) pgrt_stream_free(f.stream), f.stream = NULL;
    if (order % 4 == 2) pgrt_subscription_free(f.subscription), f.subscription = NULL;
    if (order % 4 == 3) pgrt_batch_free(batch), batch = NULL;
    pgrt_stream_ack(f.stream, batch, NULL);
    pgrt_subscription_resume(f.subscription, NULL);
    if (f.subscription != NULL) CHECK(pgrt_subscription_tag(f.subscription) == 9);
    if (batch != NULL) CHECK(strstr(pgrt_batch_json(batch, NULL), "Ada"));
  }
}

static void handles_are_freed_in_any_order(fixture* f) {
  (void)f;
  run_sql("INSERT INTO contacts VALUES (1, 'acme', 'Ada')");
  for (int order = 0; order < 256; ++order) {
    int named = 0;
    for (int shift = 0; shift < 8; shift += 2) named |= 1 << (order >> shift & 3);
    if (named == 15) free_in_order(order, "{\"table\": \"contacts\", \"initial\": true}");
  }
}

static void a_closed_device_fails_its_calls(fixture* f) {
  pgrt_batch* none = NULL;
  pgrt_subscription* late = NULL;
  subscribe(f, CONTACTS);
  OK(pgrt_device_close(f->device, &last_error));
  OK(pgrt_device_close(f->device, &last_error));
  pgrt_batch_free(take(f->stream, PGRT_BATCH_CLOSED));
  FAILS(pgrt_stream_next(f->stream, -1, &none, &last_error), PGRT_CANCELLED, "closed");
  FAILS(pgrt_stream_subscribe(f->stream, CONTACTS, 0, &late, &last_error), PGRT_CANCELLED,
        "closed");
  FAILS(pgrt_device_delete_permanent(f->device, "all", &last_error), PGRT_CANCELLED, "closed");
}

static int32_t misuse_and_free_everything(void* user, const pgrt_batch* batch) {
  fixture* f = user;
  pgrt_batch* none = NULL;
  CHECK(f->stream != NULL);
  FAILS(pgrt_stream_poll(f->stream, -1, never_called, NULL, &last_error), PGRT_FAILED_PRECONDITION,
        "read");
  FAILS(pgrt_stream_next(f->stream, -1, &none, &last_error), PGRT_FAILED_PRECONDITION, "read");
  pgrt_batch_free((pgrt_batch*)batch);
  pgrt_stream_free(f->stream);
  pgrt_device_free(f->device);
  pgrt_subscription_free(f->subscription);
  memset(f, 0, sizeof *f);
  CHECK(strstr(pgrt_batch_json(batch, NULL), "ready"));
  return 0;
}

static void a_callback_cannot_poll_but_may_free_its_stream(fixture* f) {
  pgrt_subscription* second = NULL;
  OK(pgrt_stream_subscribe(f->stream, CONTACTS, 1, &f->subscription, &last_error));
  OK(pgrt_stream_subscribe(f->stream, CONTACTS, 2, &second, &last_error));
  OK(pgrt_stream_poll(f->stream, PATIENCE_MS, misuse_and_free_everything, f, &last_error));
  CHECK(f->stream == NULL);
  pgrt_subscription_free(second);
}

void run_misuse_tests(void) {
  RUN(null_handles_are_errors_and_outputs_are_cleared);
  RUN(null_arguments_are_errors);
  RUN(accessors_and_frees_accept_null);
  RUN(constants_have_names_and_other_numbers_have_none);
  RUN(a_refused_spec_puts_nothing_on_the_stream);
  RUN(a_batch_of_another_stream_is_refused);
  RUN(handles_are_freed_in_any_order);
  RUN(a_closed_device_fails_its_calls);
  RUN(a_callback_cannot_poll_but_may_free_its_stream);
}
