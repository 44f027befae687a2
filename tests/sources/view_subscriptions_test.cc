// The row in `subscriptions` of a live query on a view, which has no `table_id`.

#include "sources/source_stage.h"

namespace pgrt::test {
namespace {

struct ViewStage : SourceStage {
  ViewStage() {
    db.Run(R"(CREATE VIEW "my.board" AS SELECT id, org_id FROM issues;
              CREATE POLICY own_org ON postg_realtime.subscriptions TO authenticated
                USING (additional_data->'inputCondition'->>'orgId' = '1'))");
    device.Run("SELECT postg_realtime.claim_device('d', false); SET app.device_id = 'd'");
  }

  Answer Insert(const std::string& columns, const std::string& values) {
    return device.Try(absl::StrCat("INSERT INTO postg_realtime.subscriptions (", columns,
                                   ") VALUES (", values, ")"));
  }
  int64_t Rows() { return db.Number("SELECT count(*) FROM postg_realtime.subscriptions"); }
};

TEST_CASE_FIXTURE(ViewStage, "the policy on subscriptions judges a view as it does a table") {
  device.Run("SET ROLE authenticated");
  CHECK(Insert("topic, condition", R"('public.my.board.*', '{"org_id": 1}')").error == "");
  CHECK(Insert("topic, condition", R"('public.my.board.*', '{"org_id": 2}')").sql_state == "42501");
  CHECK(db.Column("SELECT table_id FROM postg_realtime.subscriptions") == Strings{"NULL"});
}

TEST_CASE_FIXTURE(ViewStage, "only a temporary subscription of the library can name a view") {
  device.Run("SELECT postg_realtime.mark_device_active('plain')");
  for (const Answer& answer : {Insert("topic", "'public.my.board.INSERT'"),
                               Insert("topic, name", "'public.my.board.*', 'n'"),
                               Insert("topic, worker_device_id", "'public.my.board.*', 'plain'")}) {
    CHECK(Contains(answer.error, "only a live query"));
  }
  // A view's name must not stand for a table before the policy.
  for (const Answer& answer :
       {Insert("topic, table_id", "'public.my.board.*', " + Member("issues", "table_id")),
        Insert("topic", "'pg_catalog.pg_roles.*'"), Insert("topic", "'public.absent.*'")}) {
    CHECK(Contains(answer.error, "names no subscribable table"));
  }
  CHECK(Rows() == 0);
}

TEST_CASE_FIXTURE(ViewStage, "a subscription to a view is counted, kept and removed as any other") {
  REQUIRE(Insert("topic", "'public.my.board.*'").error == "");
  Must(Maintain(db.device_options()));
  CHECK(Must(Install(db.device_options())) == Strings{});
  const DatabaseStatus status = Must(ReadStatus(db.device_options()));
  CHECK(status.problems == Strings{});
  CHECK(status.devices.at(0).temporary_subscriptions == 1);

  db.Run(R"(DROP VIEW "my.board"; UPDATE postg_realtime.config SET device_timeout = '1 ms')");
  Must(Maintain(db.device_options()));
  CHECK(Rows() == 0);
}

}  // namespace
}  // namespace pgrt::test
