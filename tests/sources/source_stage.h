#ifndef PGRT_TESTS_SOURCES_SOURCE_STAGE_H_
#define PGRT_TESTS_SOURCES_SOURCE_STAGE_H_

#include <string>

#include "support/testing.h"

namespace pgrt::test {

// A fixture: the issue tracker, as the login `rt` has it described for the role `authenticated`.
// That login is no superuser and owns nothing.
struct SourceStage {
  SourceStage();

  // Replaces the one policy of a table.
  void SetPolicy(const std::string& table, const std::string& condition);
  // Calls `make_subscribable` with these concerns.
  Answer Hint(const std::string& table, const std::string& concerns);

  // The JSON of `describe_source`.
  std::string Describe(const std::string& source, const std::string& observed = "{}");
  // One of its members, as minified JSON.
  std::string Member(const std::string& source, const std::string& name);
  // The names of its `reads`, without "public.", each followed by one of its members if given.
  Strings Reads(const std::string& source, const std::string& member = {});
  // "table.column" for each concern.
  Strings Concerns(const std::string& source);

  // The tables and views that a subscriber's SELECT on the source locks, as an array of OIDs.
  std::string LockedBySelect(const std::string& source);

  struct Verdict {
    // How often a row's coming or going changed what a user selects.
    int changes = 0;
    // Those times at which no concern named the user.
    Strings missed = {};
  };
  // Takes each row in turn out of each table that has concerns, and compares them with SELECT.
  Verdict JudgeConcerns(const std::string& source);

  Database db;
  Connection device;
};

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SOURCES_SOURCE_STAGE_H_
