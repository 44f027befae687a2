#include <vector>

#include "support/ping.h"
#include "support/port.h"
#include "support/proxy.h"
#include "support/stage.h"

namespace pgrt::test {
namespace {

TEST_CASE_FIXTURE(Stage, "a bad spec is refused with its cause, and other subscriptions carry on") {
  db.CreateSubscribable("ping", "id int PRIMARY KEY, seen date");
  db.Run("CREATE TABLE plain (id int PRIMARY KEY)");
  Feed& bystander = consumer.Subscribe(R"({"table": "ping", "columns": ["id"]})");

  const auto invalid = [](const Strings& words) { return Error{Code::kInvalidArgument, words}; };
  const auto unknown = [](const Strings& words) { return Error{Code::kNotFound, words}; };
  const std::vector<std::pair<std::string, Error>> cases = {
      {"", invalid({"JSON"})},
      {R"({"table": "ping")", invalid({"JSON"})},
      {R"({"table": "ping"} {})", invalid({"JSON"})},
      {R"(["ping"])", invalid({"object"})},
      {"{}", invalid({"table"})},
      {R"({"table": 7})", invalid({"table"})},
      {R"({"table": "ping", "filter": {}})", invalid({"filter"})},
      {R"({"table": "pnig"})", unknown({"pnig"})},
      {R"({"table": "nowhere.ping"})", unknown({"nowhere"})},
      {R"({"table": "\"ping"})", invalid({})},
      {R"({"table": "ping\u0000x"})", invalid({})},
      {R"({"table": "plain"})", {Code::kFailedPrecondition, {"plain", "make_subscribable"}}},
      {R"({"table": "ping", "ops": ["upsert"]})", invalid({"upsert", "insert"})},
      {R"({"table": "ping", "ops": ["enter"]})", invalid({"enter"})},
      {R"({"table": "ping", "initial": "maybe"})", invalid({"initial"})},
      {R"({"table": "ping", "fields": ["nope"]})", unknown({"nope"})},
      {R"({"table": "ping", "columns": ["nope"]})", unknown({"nope"})},
      {R"({"table": "ping", "condition": {"nope": 1}})", unknown({"nope"})},
      {R"({"table": "ping", "condition": [1]})", invalid({"condition"})},
      {R"({"table": "ping", "condition": {"id": {"_near": 1}}})", invalid({"_near", "_eq"})},
      {R"({"table": "ping", "condition": {"id": {"_eq": null}}})", invalid({"_is_null"})},
      {R"({"table": "ping", "condition": {"id": {"_in": 1}}})", invalid({"_in"})},
      {R"({"table": "ping", "condition": {"id": "seven"}})", invalid({"id", "seven"})},
      {R"({"table": "ping", "condition": {"id": 99999999999}})", invalid({"99999999999"})},
      {R"({"table": "ping", "condition": {"seen": "2026-02-30"}})", invalid({"2026-02-30"})},
      {R"({"table": "ping", "conditions_sql": "e.row_data ="})", invalid({"syntax"})},
      {R"({"table": "ping", "conditions_sql": "e.nope = 1"})", invalid({"nope"})},
      {R"({"table": "ping", "conditions_sql": "1 + 1"})", invalid({"boolean"})},
      {R"({"table": "ping", "conditions_params": ["a"]})", invalid({"conditions_sql"})},
      {R"({"table": "ping", "role": "nobody_here"})", unknown({"nobody_here"})},
      {R"({"table": "ping", "settings": {"dotless": "1"}})", invalid({"dotless"})},
      {R"({"table": "ping", "additional_data": 3})", invalid({"additional_data"})},
      {R"({"table": "ping", "after": "garbled"})", invalid({"position"})},
  };
  for (const auto& bad : cases) {
    CAPTURE(bad.first);
    CHECK(consumer.Refusal(bad.first) == bad.second);
  }
  CHECK(consumer.Refusal({.table = "ping", .condition = "{"}) == invalid({"condition"}));
  CHECK(consumer.Refusal({.table = "ping", .ops = {Op::kInitial}}) == invalid({"ops"}));
  CHECK(consumer.Refusal({.table = "ping", .type = "\xff"}) == invalid({"UTF"}));
  CHECK(consumer.Refusal({.table = "ping", .additional_data = "{"}) ==
        invalid({"additional_data"}));

  db.Run("INSERT INTO ping VALUES (1)");
  CHECK(consumer.Take(bystander) == Strings{R"(insert {"id":1})"});
  CHECK(device->statistics().reconnects == 0);
  db.WaitFor("SELECT count(*) = 1 FROM postg_realtime.subscriptions");
}

TEST_CASE_FIXTURE(PingStage, "bad specs among requests that wait together harm only themselves") {
  const std::vector<SubscriptionSpec> bad = {
      {.table = "pnig"},
      {.table = "ping", .condition = R"({"id": "seven"})"},
      {.table = "ping", .condition = "{"},
      {.table = "ping", .conditions_sql = "syntax error"},
      {.table = "ping", .after = "garbled"},
      {.table = "ping", .role = "nobody_here"},
      {.table = "ping", .additional_data = R"({"jsonb cannot hold": "\u0000"})"},
      {.table = "ping", .additional_data = R"({"inputCondition": {"id": 1}})"},
  };
  std::vector<Feed*> accepted;
  std::vector<Feed*> refused;
  for (size_t i = 0; i < 3 * bad.size(); ++i) {
    accepted.push_back(&consumer.SubscribeAsync(
        {.table = "ping", .condition = absl::StrCat(R"({"id": )", i, "}")}));
    refused.push_back(&consumer.SubscribeAsync(bad[i % bad.size()]));
  }
  for (const Feed* feed : accepted) consumer.WaitFor(*feed, BatchKind::kReady);
  db.Run("INSERT INTO ping SELECT generate_series(0, 99)");
  consumer.Settle();
  for (size_t i = 0; i < accepted.size(); ++i) {
    CHECK(accepted[i]->untaken == Strings{absl::StrCat(R"(insert {"id":)", i, "}")});
    CHECK(consumer.WaitForError(*refused[i]).code() ==
          consumer.Refusal(bad[i % bad.size()]).code());
    CHECK(refused[i]->batches.size() == 1);
    CHECK_FALSE(refused[i]->subscription.match_mode().ok());
  }
}

TEST_CASE("an unknown option or a bad value is refused by name") {
  DeviceOptions device;
  CHECK(device.Set("pol_interval_ms", "5") == Error{Code::kInvalidArgument, {"pol_interval_ms"}});
  for (const char* value : {"", "fast", "5ms", "-1", "1.5", "99999999999999999999"}) {
    CAPTURE(std::string(value));
    CHECK(device.Set("read_chunk_size", value) ==
          Error{Code::kInvalidArgument, {"read_chunk_size"}});
  }
  CHECK(device.read_chunk_size == DeviceOptions().read_chunk_size);
  CHECK(device.Set("install", "perhaps") == Error{Code::kInvalidArgument, {"install", "true"}});
  CHECK(StreamOptions().Set("max_items", "1") == Error{Code::kInvalidArgument, {"max_items"}});
  CHECK(CaptureOptions().Set("filter", "a") == Error{Code::kInvalidArgument, {"filter"}});

  Must(device.Set("subscribable_roles", "a,b"));
  CHECK(device.subscribable_roles == Strings{"a", "b"});
  Must(device.Set("subscribable_roles", R"(["a,b"])"));
  CHECK(device.subscribable_roles == Strings{"a,b"});
}

TEST_CASE("members that were set directly are checked on opening") {
  const Database db;
  DeviceOptions options = db.device_options();
  options.read_chunk_size = 0;
  CHECK(Device::Open(options).status() == Error{Code::kInvalidArgument, {"read_chunk_size"}});
  options = db.device_options();
  options.subscribable_roles = {"nobody_here"};
  CHECK(Device::Open(options).status() == Error{Code::kNotFound, {"nobody_here"}});
  CHECK(Device::Open({.dsn = db.dsn() + " colour=red"}).status().code() == Code::kInvalidArgument);

  auto device = db.OpenDevice();
  CHECK(device->OpenStream({.max_queued_items = 0}).status() ==
        Error{Code::kInvalidArgument, {"max_queued_items"}});
  CHECK(device->MakeSubscribable("pnig") == Error{Code::kNotFound, {"pnig"}});
  CHECK(device->RemoveSubscribable("pnig") == Error{Code::kNotFound, {"pnig"}});
}

TEST_CASE("an unreachable or silent server is unavailable") {
  const ReservedPort closed;
  DeviceOptions options = {.dsn = LoopbackDsn(closed.number(), "app", "app")};
  const Error unreachable = {Code::kUnavailable, {absl::StrCat(closed.number())}};
  CHECK(Device::Open(options).status() == unreachable);
  CHECK(Install(options).status() == unreachable);
  CHECK(Maintain(options) == unreachable);
  CHECK(ReadStatus(options).status() == unreachable);

  Proxy silent(Cluster::Shared().port());
  silent.Stall();
  options = {.dsn = LoopbackDsn(silent.port(), "postgres", "postgres"), .network_timeout_ms = 200};
  CHECK(Device::Open(options).status() == Error{Code::kUnavailable});
}

TEST_CASE("a failed login names the role") {
  const DeviceOptions options = {.dsn = Cluster::Shared().dsn("postgres", "nobody_here")};
  CHECK(Device::Open(options).status() == Error{Code::kPermissionDenied, {"nobody_here"}});
}

TEST_CASE("a database that is not UTF8 is refused") {
  Database db({.install = false, .clauses = "TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'"});
  CHECK(Device::Open(db.device_options()).status() ==
        Error{Code::kFailedPrecondition, {"LATIN1", "UTF8"}});
  CHECK(db.Value("SELECT to_regnamespace('postg_realtime')") == "NULL");
}

}  // namespace
}  // namespace pgrt::test
