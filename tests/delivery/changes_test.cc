#include <vector>

#include "support/stage.h"

namespace pgrt::test {
namespace {

// A subscribable table `contacts` with a consumer.
struct Contacts : Stage {
  Contacts() {
    db.CreateSubscribable("contacts", "id int PRIMARY KEY, org_id text, name text, phone text");
  }
};

Strings OpsOf(const Feed& feed) {
  Strings ops;
  for (const Change& change : feed.changes) ops.push_back(change.op);
  return ops;
}

TEST_CASE_FIXTURE(Contacts, "each op carries its key, row, old image and patch") {
  Feed& feed = consumer.Subscribe(R"({"table": "contacts"})");
  db.Run("INSERT INTO contacts VALUES (7, 'acme', 'Bo', '1')");
  db.Run("UPDATE contacts SET phone = NULL, name = 'Bo'");
  db.Run("UPDATE contacts SET id = 8");
  db.Run("DELETE FROM contacts");
  db.Run("TRUNCATE contacts");
  consumer.Settle();
  REQUIRE(OpsOf(feed) == Strings{"insert", "update", "update", "delete", "truncate"});

  const auto parts = [&](size_t i) {
    const Change& change = feed.changes[i];
    return Strings{change.key, change.row, change.old, change.patch};
  };
  const std::string first = R"({"id":7,"org_id":"acme","name":"Bo","phone":"1"})";
  const std::string second = R"({"id":7,"org_id":"acme","name":"Bo","phone":null})";
  const std::string third = R"({"id":8,"org_id":"acme","name":"Bo","phone":null})";
  CHECK(parts(0) == Strings{R"({"id":7})", first, "", ""});
  CHECK(parts(1) == Strings{R"({"id":7})", second, first, R"({"phone":null})"});
  CHECK(parts(2) == Strings{R"({"id":7})", third, second, R"({"id":8})"});
  CHECK(parts(3) == Strings{R"({"id":8})", third, "", ""});
  CHECK(feed.changes[4].row.empty());
  CHECK(feed.replica.faults() == Strings{});
}

TEST_CASE_FIXTURE(Contacts, "a batch's JSON says what its accessors say") {
  Feed& feed = consumer.Subscribe(R"({"table": "contacts", "ops": ["update"]})");
  db.Run(R"(INSERT INTO contacts VALUES (7, 'acme', E'"Bo"\nö\\', '1'))");
  const std::string micros = "SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::bigint";
  const int64_t before = db.Number(micros);
  const std::string txid =
      db.Value("UPDATE contacts SET phone = NULL RETURNING pg_current_xact_id()");
  const int64_t after = db.Number(micros);
  consumer.WaitForChanges(feed, 1);
  REQUIRE(feed.Kinds() == Strings{"ready", "events"});

  CHECK(JsonKeys(feed.batches[0].ToJson()) == Strings{"kind", "position", "subscription"});
  const Batch& batch = feed.batches[1];
  CHECK_FALSE(Contains(batch.ToJson(), "\n"));
  auto json = JsonMembers(batch.ToJson());
  CHECK(json["kind"] == R"("events")");
  CHECK(JsonUnquote(json["subscription"]) == feed.subscription.id());
  CHECK(batch.subscription() == feed.subscription.id());
  CHECK(JsonUnquote(json["position"]) == batch.position());
  CHECK(batch.error() == absl::OkStatus());
  CHECK(batch.reason() == GapReason::kNone);

  const Item item = batch[0];
  CHECK(JsonElements(json["items"]) == Strings{item.ToJson()});
  auto members = JsonMembers(item.ToJson());
  CHECK(JsonKeys(item.ToJson()) ==
        Strings{"id", "key", "old", "op", "patch", "row", "table", "time", "txid"});
  CHECK(JsonUnquote(members["id"]) == item.id());
  CHECK(members["op"] == R"("update")");
  CHECK(members["table"] == R"("public.contacts")");
  CHECK(item.table() == "public.contacts");
  CHECK(JsonUnquote(members["txid"]) == txid);
  CHECK(absl::StrCat(item.txid()) == txid);
  CHECK(members["key"] == item.key());
  CHECK(members["row"] == db.Value("SELECT to_json(contacts) FROM contacts"));
  CHECK(members["old"] == item.old());
  CHECK(members["patch"] == item.patch());
  CHECK(item.time_micros() >= before);
  CHECK(item.time_micros() <= after);
  CHECK(JsonUnquote(members["time"]) ==
        db.Value(R"(SELECT to_char('epoch'::timestamp + $1::bigint * interval '1 microsecond',
                                   'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'))",
                 {absl::StrCat(item.time_micros())}));
  CHECK(item.value("phone").value_or("absent") == "null");
  CHECK(item.old_value("phone").value_or("absent") == R"("1")");
  CHECK_FALSE(item.value("no_such_column").has_value());
}

TEST_CASE_FIXTURE(Contacts,
                  "numbers stay exact and a json column's line breaks stay off the line") {
  db.CreateSubscribable("odd", "id bigint PRIMARY KEY, n numeric, o json");
  Feed& feed = consumer.Subscribe(R"({"table": "odd", "condition": {"id": 9007199254740993}})");
  db.Run(R"(INSERT INTO odd VALUES (9007199254740992, 0, NULL),
              (9007199254740993, 0.1000000000000000000000001, E'{"k":\r\n"\\u0000"}'))");
  consumer.Settle();
  REQUIRE(feed.changes.size() == 1);
  CHECK(JsonMinify(feed.changes[0].row) ==
        R"({"id":9007199254740993,"n":0.1000000000000000000000001,"o":{"k":"\u0000"}})");
  CHECK(feed.batches.back().ToJson().find_first_of("\r\n") == std::string::npos);
}

TEST_CASE_FIXTURE(Contacts, "ops picks the kinds of change, with enter and leave as updates") {
  const auto subscribe = [&](Op op) -> Feed& {
    return consumer.Subscribe(
        {.table = "contacts", .ops = {op}, .condition = R"({"org_id": "a"})"});
  };
  const Feed& inserts = subscribe(Op::kInsert);
  const Feed& updates = subscribe(Op::kUpdate);
  const Feed& deletes = subscribe(Op::kDelete);
  const Feed& truncates = subscribe(Op::kTruncate);
  db.Run(R"(INSERT INTO contacts VALUES (1, 'a');
            UPDATE contacts SET name = 'x';
            UPDATE contacts SET org_id = 'b';
            UPDATE contacts SET org_id = 'a';
            DELETE FROM contacts;
            TRUNCATE contacts)");
  consumer.Settle();
  CHECK(OpsOf(inserts) == Strings{"insert"});
  CHECK(OpsOf(updates) == Strings{"update", "leave", "enter"});
  CHECK(OpsOf(deletes) == Strings{"delete"});
  CHECK(OpsOf(truncates) == Strings{"truncate"});
}

TEST_CASE_FIXTURE(Contacts, "fields fires when a named column changes, also to NULL") {
  Feed& feed = consumer.Subscribe(R"({"table": "contacts", "fields": ["phone"],
                                      "condition": {"org_id": "a"}, "columns": ["phone"]})");
  db.Run(R"(INSERT INTO contacts VALUES (1, 'a', 'Bo', '1');
            UPDATE contacts SET name = 'Al';
            UPDATE contacts SET phone = '1';
            UPDATE contacts SET phone = NULL;
            UPDATE contacts SET org_id = 'b';
            UPDATE contacts SET org_id = 'a')");
  CHECK(consumer.Take(feed) ==
        Strings{R"(insert {"id":1,"phone":"1"})", R"(update {"id":1,"phone":null})",
                R"(leave {"id":1,"phone":null})", R"(enter {"id":1,"phone":null})"});
}

TEST_CASE_FIXTURE(Contacts, "columns narrows every part of an item for that subscription alone") {
  const Feed& narrow = consumer.Subscribe(R"({"table": "contacts", "columns": ["name", "orgId"]})");
  const Feed& wide = consumer.Subscribe(R"({"table": "contacts"})");
  db.Run(
      "INSERT INTO contacts VALUES (1, 'a', 'Bo', '1'); UPDATE contacts SET name = 'Al', phone = "
      "'2'");
  consumer.Settle();
  REQUIRE(narrow.changes.size() == 2);
  CHECK(narrow.changes[1].row == R"({"id":1,"org_id":"a","name":"Al"})");
  CHECK(narrow.changes[1].old == R"({"id":1,"org_id":"a","name":"Bo"})");
  CHECK(narrow.changes[1].patch == R"({"name":"Al"})");
  CHECK_FALSE(narrow.batches.back()[0].value("phone").has_value());
  CHECK_FALSE(Contains(narrow.batches.back().ToJson(), "phone"));
  REQUIRE(wide.changes.size() == 2);
  CHECK(wide.changes[1].patch == R"({"name":"Al","phone":"2"})");
  CHECK(wide.changes[1].id == narrow.changes[1].id);
}

TEST_CASE_FIXTURE(Contacts, "a row that stops matching leaves without showing its new values") {
  db.Run("INSERT INTO contacts VALUES (1, 'x', 'Bo')");
  Feed& x = consumer.Subscribe(R"({"table": "contacts", "condition": {"org_id": "x"}})");
  Feed& y = consumer.Subscribe(R"({"table": "contacts", "condition": {"org_id": "y"}})");
  db.Run(
      "UPDATE contacts SET id = 2, org_id = 'y', name = 'secret'; UPDATE contacts SET org_id = "
      "NULL");

  CHECK(consumer.Take(x) == Strings{R"(leave {"id":1,"org_id":"x","name":"Bo","phone":null})"});
  CHECK(x.changes.at(0).key == R"({"id":1})");
  CHECK_FALSE(Contains(x.batches.back().ToJson(), "secret"));
  CHECK(x.batches.back()[0].value("name").value_or("") == R"("Bo")");
  const std::string row = R"({"id":2,"org_id":"y","name":"secret","phone":null})";
  CHECK(consumer.Take(y) == Strings{"enter " + row, "leave " + row});
  CHECK(y.changes.at(0).key == R"({"id":2})");
  CHECK_FALSE(Contains(y.batches.at(1).ToJson(), "Bo\""));
  CHECK_FALSE(y.batches.at(1)[0].old_value("name").has_value());
}

TEST_CASE_FIXTURE(Contacts, "a new subscription gets nothing from before it existed") {
  const Feed& earlier = consumer.Subscribe(R"({"table": "contacts"})");
  std::vector<Feed*> feeds;
  constexpr size_t kRounds = 30;
  for (size_t id = 0; id < kRounds; ++id) {
    feeds.push_back(&consumer.Subscribe(R"({"table": "contacts", "columns": ["id"]})"));
    db.Run(absl::StrCat("INSERT INTO contacts VALUES (", id, ")"));
  }
  consumer.WaitForChanges(earlier, kRounds);
  consumer.Settle();
  for (size_t id = 0; id < kRounds; ++id) {
    REQUIRE(feeds[id]->changes.size() == kRounds - id);
    CHECK(feeds[id]->changes[0].row == absl::StrCat(R"({"id":)", id, "}"));
  }
}

TEST_CASE_FIXTURE(Contacts,
                  "a trigger that rewrites the new row gives the insert, then the update") {
  db.Run(R"(CREATE FUNCTION fix() RETURNS trigger LANGUAGE plpgsql
              AS $$BEGIN UPDATE contacts SET name = 'fixed' WHERE id = NEW.id; RETURN NULL; END$$;
            CREATE TRIGGER a_fix AFTER INSERT ON contacts FOR EACH ROW EXECUTE FUNCTION fix())");
  Feed& feed = consumer.Subscribe(R"({"table": "contacts", "columns": ["name"]})");
  db.Run("INSERT INTO contacts (id, name) VALUES (1, 'raw')");
  CHECK(consumer.Take(feed) ==
        Strings{R"(insert {"id":1,"name":"raw"})", R"(update {"id":1,"name":"fixed"})"});
}

}  // namespace
}  // namespace pgrt::test
