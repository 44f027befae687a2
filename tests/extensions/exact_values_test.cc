// A cast to json decides how a value is delivered, but not what matches or who may see it.

#include "access/policy_stage.h"

namespace pgrt::test {
namespace {

// GeoJSON has no measure, so the first three points look alike. The last shape has no GeoJSON.
constexpr const char* kPlotRows = R"-(INSERT INTO plot VALUES
    (1, 'team=>red', '{"a=>1"}', 'POINTM(1 0 1)', 'Ann', 'top.left'),
    (2, 'team=>blue,size=>NULL', '{"a=>2"}', 'POINTM(1 0 2)', 'ANN', 'top.right'),
    (3, '', '{}', 'POINTM(1 0 0)', 'Bo', 'top'),
    (4, NULL, NULL, NULL, NULL, NULL),
    (5, 'team=>red,size=>9', '{NULL}', 'MULTISURFACE(((0 0,4 0,4 4,0 0)))', 'Cy', 'low'))-";

struct PlotStage : PolicyStage {
  PlotStage() {
    db.superuser().Run("CREATE EXTENSION postgis");
    db.Run("CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree");
    CreateGuarded(
        "plot",
        "id int PRIMARY KEY, tags hstore, many hstore[], shape geometry, name citext, path ltree",
        "true");
  }

  // Subscribes before and after the rows are written, and then has each row take another's values.
  void CheckFollows(SubscriptionSpec spec, const std::string& where) {
    spec.columns = {"id"};
    const auto truth = [&] { return RowsSeenBy(spec, "SELECT id FROM plot WHERE " + where); };
    Feed& early = consumer.Subscribe(spec);
    db.Run(kPlotRows);
    REQUIRE(!truth().empty());
    REQUIRE(truth().size() < 5);
    CHECK(consumer.Compare(early, truth()) == Strings{});

    spec.initial = true;
    Feed& late = consumer.Subscribe(spec);
    for (const char* write :
         {"UPDATE plot p SET (tags, many, shape, name, path) = "
          "(SELECT tags, many, shape, name, path FROM plot WHERE id = p.id % 5 + 1)",
          "DELETE FROM plot"}) {
      db.Run(write);
      for (const Feed* feed : {&early, &late}) CHECK(consumer.Compare(*feed, truth()) == Strings{});
    }
    for (Feed* feed : {&early, &late}) Must(feed->subscription.Cancel());
  }
};

TEST_CASE_FIXTURE(PlotStage, "a condition on an extension's type matches as WHERE does") {
  const Strings cases[] = {
      {R"({"tags": {"_contains": "team=>red"}})", "tags @> 'team=>red'"},
      {R"({"tags": ""})", "tags = ''"},
      {R"({"tags": null})", "tags IS NULL"},
      {R"({"many": {"_contains": ["a=>1"]}})", R"(many @> '{"a=>1"}')"},
      {R"-({"shape": "POINTM(1 0 0)"})-", "shape = 'POINTM(1 0 0)'"},
      {R"-({"_not": {"shape": "POINTM(1 0 1)"}})-", "NOT shape = 'POINTM(1 0 1)'"},
      {R"({"name": "ann"})", "name = 'ann'"},
      {R"({"path": {"_contains": "top.left.far"}})", "path @> 'top.left.far'::ltree"}};
  for (const Strings& each : cases) {
    INFO(each[0]);
    CheckFollows({.table = "plot", .condition = each[0]}, each[1]);
  }
}

TEST_CASE_FIXTURE(PlotStage, "a policy on an extension's type judges as SELECT does") {
  for (const std::string policy : {"tags->'team' = 'red'", "tags ? 'size'", "many[1]->'a' = '1'",
                                   "ST_AsText(shape) ~ '[12][)]'", "ST_SRID(shape) = 0",
                                   "path <@ 'top' AND name = 'ann'", "plot IS NOT NULL"}) {
    INFO(policy);
    db.Run("ALTER POLICY p ON plot USING (" + policy + ")");
    CheckFollows(AsViewer("plot"), "true");
  }
}

TEST_CASE_FIXTURE(PlotStage, "fields sees a change that the delivered form does not show") {
  db.Run(kPlotRows);
  Feed& feed = consumer.Subscribe({.table = "plot", .fields = {"shape"}});
  db.Run(R"-(UPDATE plot SET name = 'Di';
             UPDATE plot SET shape = 'POINTM(1 0 3)' WHERE id = 1)-");
  consumer.Take(feed, 1);
  CHECK(OpsAndIds(feed) == Strings{"update 1"});
}

TEST_CASE_FIXTURE(PlotStage, "initial rows have the form of changes, also where a cast raises") {
  const Feed& live = consumer.Subscribe(AsViewer("plot"));
  db.Run(kPlotRows);
  consumer.WaitForChanges(live, 5);
  const Feed& loaded = consumer.Subscribe({.table = "plot", .initial = true, .role = "viewer"});
  CHECK(consumer.Compare(loaded, live.replica.rows()) == Strings{});
}

}  // namespace
}  // namespace pgrt::test
