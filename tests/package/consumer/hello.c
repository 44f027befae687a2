#include <pgrt/pgrt.h>
#include <stdio.h>

/* Prints the first batch of the table `greetings`. */
int main(void) {
  const char* spec = "{\"table\": \"greetings\", \"initial\": true}";
  pgrt_device* device = NULL;
  pgrt_stream* stream = NULL;
  pgrt_subscription* subscription = NULL;
  pgrt_batch* batch = NULL;
  pgrt_error* error = NULL;
  const int failed = pgrt_device_open(NULL, &device, &error) ||
                     pgrt_stream_open(device, NULL, &stream, &error) ||
                     pgrt_stream_subscribe(stream, spec, 0, &subscription, &error) ||
                     pgrt_stream_next(stream, -1, &batch, &error);
  puts(failed ? pgrt_error_message(error) : pgrt_batch_json(batch, NULL));
  pgrt_error_free(error);
  pgrt_batch_free(batch);
  pgrt_subscription_free(subscription);
  pgrt_stream_free(stream);
  pgrt_device_free(device);
  return failed;
}
