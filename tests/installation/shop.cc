#include "installation/shop.h"

#include <algorithm>
#include <fstream>

namespace pgrt::test {

Shop::Shop(const DatabaseOptions& options) : Database(options) {
  CreateRole("shopper", "ROLE " + owner());
  CreateRole("courier", "IN ROLE shopper");
  Run(R"(
    CREATE TABLE item (id int PRIMARY KEY, price int, cost int);
    CREATE TABLE note (id int PRIMARY KEY);
    COMMENT ON TABLE note IS '@behaviour +subscribable';
    GRANT SELECT ON item, note TO shopper;
    SELECT postg_realtime.make_subscribable('item', 'price > 0', '{id,price}', check_rls => false);
    SELECT postg_realtime.make_subscribable('note');
    SELECT postg_realtime.grant_subscriber('shopper');
    SELECT postg_realtime.grant_device('courier');
    CREATE POLICY anybody ON postg_realtime.subscriptions USING (true))");
  Run(R"(INSERT INTO postg_realtime.subscriptions (worker_device_id, name, topic, additional_data)
         VALUES ('hooks', 'crm', 'public.item.*', '{"url": "https://crm.example/hook"}'))");
  Run("INSERT INTO item VALUES (1, 10, 5)");
}

std::string Shop::Dump(const Strings& flags) const {
  std::string file = NewScratchFolder() / "dump";
  Strings command = {PostgresProgram("pg_dump"), "--no-sync", "--file", file};
  command.insert(command.end(), flags.begin(), flags.end());
  command.push_back(dsn("postgres"));
  RunCommand(command);
  return file;
}

void RestoreDump(const std::string& dump, const std::string& dsn, const Strings& flags) {
  const bool plain = std::ifstream(dump).get() == '-';
  Strings command =
      plain ? Strings{PostgresProgram("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file"}
            : Strings{PostgresProgram("pg_restore"), "--exit-on-error"};
  command.insert(command.end(), {dump, "--dbname", dsn});
  command.insert(command.end(), flags.begin(), flags.end());
  RunCommand(command);
}

Strings ProblemsOf(const std::string& dsn) { return Must(ReadStatus({.dsn = dsn})).problems; }

void CheckShopWorks(const DeviceOptions& as_owner) {
  Strings problems;
  // A running device withdraws its report of a delay only with a later heartbeat.
  WaitUntil("delays to end", [&] {
    problems = ProblemsOf(as_owner.dsn);
    return !AnyMentions(problems, {"held back"});
  });
  CHECK(problems == Strings{});
  CHECK(Must(Install(as_owner)) == Strings{});
  Connection owner(as_owner.dsn);
  CHECK(owner.Column(R"(SELECT concat_ws(' ', relation, row_filter, columns, check_rls)
                        FROM postg_realtime.tables WHERE active AND table_name IN ('item', 'note')
                        ORDER BY id)") == Strings{"item (price > 0) {id,price} f", "note t"});

  DeviceOptions as_courier = as_owner;
  as_courier.dsn += " user=courier";
  as_courier.device_id = "checking";
  const auto device = Must(Device::Open(as_courier));
  Consumer consumer(*device);
  Feed& items = consumer.Subscribe({.table = "item", .role = "shopper"});
  Feed& notes = consumer.Subscribe({.table = "note", .role = "shopper"});
  owner.Run("INSERT INTO item VALUES (101, 0, 5), (102, 20, 5); INSERT INTO note VALUES (103)");
  consumer.WaitForChanges(items, 1);
  consumer.WaitForChanges(notes, 1);
  CHECK(items.untaken == Strings{R"(insert {"id":102,"price":20})"});
  CHECK(notes.untaken == Strings{R"(insert {"id":103})"});
}

bool AnyMentions(const Strings& lines, const Strings& words) {
  return std::any_of(lines.begin(), lines.end(), [&](const std::string& line) {
    return std::all_of(words.begin(), words.end(),
                       [&](const std::string& word) { return Contains(line, word); });
  });
}

}  // namespace pgrt::test
