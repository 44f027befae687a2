/* NOLINTBEGIN(concurrency-mt-unsafe): this runs before any thread starts. */
#include "flags.h"

#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: pgrt-sse --table=NAME... [FLAG...]\n"
    "\n"
    "Serves row changes as Server-Sent Events at /events.\n"
    "\n"
    "  --table=NAME         a table that clients may ask for; repeat it for more\n"
    "  --role=NAME          the Postgres role that clients act as (default: the login role)\n"
    "  --dsn=TEXT           a libpq connection string (default: the PG* variables)\n"
    "  --option=NAME=VALUE  another device option, such as install=false\n"
    "  --host=ADDRESS       default: 127.0.0.1\n"
    "  --port=NUMBER        default: 8080; 0 picks a free one\n"
    "  --page=FOLDER        also serve the page in this folder\n"
    "  --max_clients=N      default: 10000\n"
    "  --keep_alive_ms=N    default: 15000\n"
    "  --timeout_ms=N       for the database to answer, or a client to read (default: 60000)\n";

static const struct option known_flags[] = {
    {"table", required_argument, NULL, 't'},
    {"role", required_argument, NULL, 'r'},
    {"dsn", required_argument, NULL, 'd'},
    {"option", required_argument, NULL, 'o'},
    {"host", required_argument, NULL, 'H'},
    {"port", required_argument, NULL, 'p'},
    {"page", required_argument, NULL, 'P'},
    {"max_clients", required_argument, NULL, 'm'},
    {"keep_alive_ms", required_argument, NULL, 'k'},
    {"timeout_ms", required_argument, NULL, 'T'},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

__attribute__((noreturn, format(printf, 1, 2))) static void refuse(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)fputs("pgrt-sse: ", stderr);
  (void)vfprintf(stderr, format, arguments);
  (void)fputs("\n", stderr);
  va_end(arguments);
  exit(2);
}

static int parse_number(const char* flag, const char* text, int min, int max) {
  char* end = NULL;
  const long long number = strtoll(text, &end, 10);
  if (end == text || *end != '\0' || number < min || number > max) {
    refuse("--%s takes a number from %d to %d, not \"%s\"", flag, min, max, text);
  }
  return (int)number;
}

static void set_device_option(pgrt_options* options, const char* name, const char* value) {
  pgrt_error* error = NULL;
  if (pgrt_options_set(options, name, value, &error) != PGRT_OK) {
    refuse("%s", pgrt_error_message(error));
  }
}

static void apply_flag(struct flags* flags, const struct option* flag, char* value) {
  switch (flag->val) {
    case 't':
      flags->rules.tables[flags->rules.table_count++] = value;
      break;
    case 'r':
      if (*value == '\0') refuse("--role is empty");
      flags->rules.role = value;
      break;
    case 'd':
      set_device_option(flags->device_options, "dsn", value);
      break;
    case 'o': {
      char* separator = strchr(value, '=');
      if (separator == NULL) refuse("--option takes NAME=VALUE, not \"%s\"", value);
      *separator = '\0';
      set_device_option(flags->device_options, value, separator + 1);
      break;
    }
    case 'H':
      flags->host = value;
      break;
    case 'p':
      flags->port = parse_number(flag->name, value, 0, 65535);
      break;
    case 'P':
      flags->page = value;
      break;
    case 'm':
      flags->max_clients = parse_number(flag->name, value, 1, INT_MAX);
      break;
    case 'k':
      flags->keep_alive_ms = parse_number(flag->name, value, 1, INT_MAX);
      break;
    case 'T':
      flags->timeout_ms = parse_number(flag->name, value, 1, INT_MAX);
      break;
    default:
      (void)fputs(usage, stdout);
      exit(0);
  }
}

struct flags flags_parse(int argc, char** argv) {
  struct flags flags = {
      .rules.tables = (const char**)calloc((size_t)argc, sizeof(char*)),
      .host = "127.0.0.1",
      .port = 8080,
      .max_clients = 10000,
      .keep_alive_ms = 15000,
      .timeout_ms = 60000,
  };
  if (flags.rules.tables == NULL ||
      pgrt_options_new(PGRT_OPTIONS_DEVICE, &flags.device_options, NULL) != PGRT_OK) {
    refuse("out of memory");
  }
  int index = 0;
  for (int found = 0; (found = getopt_long(argc, argv, "", known_flags, &index)) != -1;) {
    if (found == '?') refuse("see --help");
    apply_flag(&flags, &known_flags[index], optarg);
  }
  if (optind < argc) refuse("unexpected argument \"%s\": see --help", argv[optind]);
  if (flags.rules.table_count == 0) refuse("name at least one table to serve, with --table");
  return flags;
}

void flags_free(struct flags* flags) {
  pgrt_options_free(flags->device_options);
  free((void*)flags->rules.tables);
}
/* NOLINTEND(concurrency-mt-unsafe) */
