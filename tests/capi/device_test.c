#include "harness.h"

#define PERMANENT "{\"table\": \"contacts\", \"name\": \"all\"}"

static pgrt_options* one_option(int32_t kind, const char* name, const char* value) {
  pgrt_options* options = NULL;
  OK(pgrt_options_new(kind, &options, &last_error));
  OK(pgrt_options_set(options, name, value, &last_error));
  return options;
}

static void the_schema_is_administered_without_a_device(fixture* f) {
  char* json = NULL;
  OK(pgrt_device_close(f->device, &last_error));
  OK(pgrt_uninstall(NULL, &last_error));
  FAILS(pgrt_maintain(NULL, &last_error), PGRT_FAILED_PRECONDITION, "install");
  run_sql(pgrt_install_script());
  OK(pgrt_maintain(NULL, &last_error));
  OK(pgrt_status(NULL, &json, &last_error));
  CHECK(owned_text_has(json, "\"healthy\":true"));

  OK(pgrt_install(NULL, NULL, &last_error));
  run_sql("CREATE PUBLICATION everything FOR ALL TABLES");
  OK(pgrt_install(NULL, &json, &last_error));
  run_sql("DROP PUBLICATION everything");
  CHECK(strncmp(json, "[\"", 2) == 0 && owned_text_has(json, "everything"));
  CHECK(strncmp(pgrt_version(), "1.", 2) == 0);
}

static void bad_options_fail_at_once(fixture* f) {
  pgrt_options* options = one_option(PGRT_OPTIONS_STREAM, "max_queued_items", "10");
  pgrt_device* device = f->device;
  FAILS(pgrt_options_set(options, "dsn", "", &last_error), PGRT_INVALID_ARGUMENT, "dsn");
  FAILS(pgrt_options_set(options, "retry_min_ms", "soon", &last_error), PGRT_INVALID_ARGUMENT,
        "retry_min_ms");
  FAILS(pgrt_device_open(options, &device, &last_error), PGRT_INVALID_ARGUMENT,
        "PGRT_OPTIONS_DEVICE, not PGRT_OPTIONS_STREAM");
  CHECK(device == NULL);
  FAILS(pgrt_device_make_subscribable(f->device, "contacts", options, &last_error),
        PGRT_INVALID_ARGUMENT, "PGRT_OPTIONS_CAPTURE");
  pgrt_options_free(options);
  FAILS(pgrt_options_new(99, &options, &last_error), PGRT_INVALID_ARGUMENT, "99");
  CHECK(options == NULL);
}

static void a_message_is_utf8_whatever_it_repeats(fixture* f) {
  pgrt_options* options = one_option(PGRT_OPTIONS_DEVICE, "dsn", "postgresql:///caf%E9");
  (void)f;
  CHECK(pgrt_maintain(options, &last_error) != PGRT_OK);
  CHECK(strstr(pgrt_error_message(last_error), "caf") &&
        !strchr(pgrt_error_message(last_error), '\351'));
  pgrt_error_free(last_error);
  pgrt_options_free(options);
}

static void capture_is_changed_and_removed(fixture* f) {
  pgrt_options* options = one_option(PGRT_OPTIONS_CAPTURE, "row_filter", "colour = 1");
  subscribe(f, CONTACTS);
  CHECK(pgrt_device_make_subscribable(f->device, "contacts", options, &last_error) != PGRT_OK);
  CHECK_TEXT(pgrt_error_sqlstate(last_error), "42703");
  pgrt_error_free(last_error);

  OK(pgrt_options_set(options, "row_filter", "id > 1", &last_error));
  OK(pgrt_options_set(options, "concerns", "{\"id\": \"absent()\"}", &last_error));
  CHECK(pgrt_device_make_subscribable(f->device, "contacts", options, &last_error) != PGRT_OK);
  CHECK(strstr(pgrt_error_message(last_error), "bad concerns for column id"));
  pgrt_error_free(last_error);

  OK(pgrt_options_set(options, "concerns", "{\"id\": \"2\"}", &last_error));
  OK(pgrt_device_make_subscribable(f->device, "contacts", options, &last_error));
  pgrt_options_free(options);
  pgrt_batch* gap = take(f->stream, PGRT_BATCH_GAP);
  CHECK(pgrt_batch_gap_reason(gap) == PGRT_GAP_SCHEMA);
  pgrt_batch_free(gap);
  OK(pgrt_device_remove_subscribable(f->device, "contacts", &last_error));
  pgrt_batch_free(take(f->stream, PGRT_BATCH_ERROR));
}

static void a_permanent_subscription_is_created_attached_and_deleted(fixture* f) {
  char* json = NULL;
  OK(pgrt_device_create_permanent(f->device, PERMANENT, NULL, &last_error));
  OK(pgrt_device_list_permanent(f->device, &json, &last_error));
  CHECK(json[0] == '[' && owned_text_has(json, "\"name\":\"all\""));
  run_sql("INSERT INTO contacts VALUES (1)");
  subscribe(f, PERMANENT);
  CHECK_TEXT(pgrt_subscription_id(f->subscription), "all");
  pgrt_batch_free(take(f->stream, PGRT_BATCH_EVENTS));

  OK(pgrt_device_delete_permanent(f->device, "all", &last_error));
  pgrt_batch_free(take(f->stream, PGRT_BATCH_CLOSED));
  FAILS(pgrt_device_delete_permanent(f->device, "all", &last_error), PGRT_NOT_FOUND, "all");
  OK(pgrt_device_create_permanent(f->device, PERMANENT, "another", &last_error));
  OK(pgrt_device_list_permanent(f->device, &json, &last_error));
  CHECK_TEXT(json, "[]");
  pgrt_string_free(json);
}

static void a_fenced_device_says_so(fixture* f) {
  pgrt_options* options = one_option(PGRT_OPTIONS_DEVICE, "device_id", pgrt_device_id(f->device));
  pgrt_device* successor = NULL;
  pgrt_batch* none = NULL;
  char* json = NULL;
  subscribe(f, CONTACTS);
  OK(pgrt_device_statistics(f->device, &json, &last_error));
  CHECK(owned_text_has(json, "\"subscriptions\":1,"));

  OK(pgrt_device_open(options, &successor, &last_error));
  pgrt_batch_free(take(f->stream, PGRT_BATCH_ERROR));
  FAILS(pgrt_stream_next(f->stream, -1, &none, &last_error), PGRT_ABORTED, "");
  OK(pgrt_device_take_logs(f->device, &json, &last_error));
  CHECK(json[0] == '[' && owned_text_has(json, "\"message\":"));
  pgrt_device_free(successor);
  pgrt_options_free(options);
}

static void statistics_tell_what_a_subscription_is_doing(fixture* f) {
  char* json = NULL;
  subscribe(f, CONTACTS);
  run_sql("INSERT INTO contacts VALUES (1)");
  pgrt_batch* batch = take(f->stream, PGRT_BATCH_EVENTS);
  OK(pgrt_stream_ack(f->stream, batch, &last_error));
  pgrt_batch_free(batch);
  run_sql("INSERT INTO contacts VALUES (2)");
  pgrt_batch_free(take(f->stream, PGRT_BATCH_EVENTS));
  OK(pgrt_subscription_pause(f->subscription, &last_error));
  OK(pgrt_subscription_statistics(f->subscription, &json, &last_error));
  CHECK(strstr(json,
               "{\"state\":\"paused\",\"delay\":\"\",\"delayed_ms\":0,\"unacknowledged_batches\":1,"
               "\"oldest_unacknowledged_ms\":") == json);
  CHECK(owned_text_has(json, ",\"level\":\"\",\"partitions\":[]}"));
  OK(pgrt_device_statistics(f->device, &json, &last_error));
  CHECK(owned_text_has(json, "\"delays\":[]"));

  OK(pgrt_subscription_cancel(f->subscription, &last_error));
  OK(pgrt_subscription_statistics(f->subscription, &json, &last_error));
  CHECK(owned_text_has(json, "\"state\":\"ended\""));
}

static void the_pool_has_at_least_one_connection(fixture* f) {
  pgrt_options* options = one_option(PGRT_OPTIONS_DEVICE, "pool_size", "1");
  (void)f;
  FAILS(pgrt_options_set(options, "pool_size", "0", &last_error), PGRT_INVALID_ARGUMENT,
        "pool_size must be a whole number from 1 to 256");
  pgrt_options_free(options);
}

static void a_replica_takes_over_a_shared_subscription(fixture* f) {
  const char* spec =
      "{\"table\": \"contacts\", \"name\": \"work\", \"shared\": true, \"partitions\": 2}";
  pgrt_options* options = one_option(PGRT_OPTIONS_DEVICE, "lease_timeout_ms", "600000");
  pgrt_device* other = NULL;
  pgrt_stream* stream = NULL;
  pgrt_subscription* replica = NULL;
  char* json = NULL;
  OK(pgrt_device_open(options, &other, &last_error));
  OK(pgrt_stream_open(other, NULL, &stream, &last_error));
  OK(pgrt_stream_subscribe(stream, spec, 0, &replica, &last_error));
  pgrt_batch_free(take(stream, PGRT_BATCH_READY));
  run_sql("INSERT INTO contacts VALUES (1)");
  pgrt_batch_free(take(stream, PGRT_BATCH_EVENTS));
  pgrt_device_free(other);

  subscribe(f, spec);
  pgrt_batch* batch = take(f->stream, PGRT_BATCH_EVENTS);
  CHECK_TEXT(pgrt_item_key(batch, 0), "{\"id\":1}");
  OK(pgrt_subscription_statistics(f->subscription, &json, &last_error));
  CHECK(owned_text_has(json, "\"partitions\":[0,1]"));
  pgrt_batch_free(batch);
  pgrt_subscription_free(replica);
  pgrt_stream_free(stream);
  pgrt_options_free(options);
}

void run_device_tests(void) {
  RUN(a_replica_takes_over_a_shared_subscription);
  RUN(the_schema_is_administered_without_a_device);
  RUN(bad_options_fail_at_once);
  RUN(a_message_is_utf8_whatever_it_repeats);
  RUN(capture_is_changed_and_removed);
  RUN(a_permanent_subscription_is_created_attached_and_deleted);
  RUN(a_fenced_device_says_so);
  RUN(statistics_tell_what_a_subscription_is_doing);
  RUN(the_pool_has_at_least_one_connection);
}
