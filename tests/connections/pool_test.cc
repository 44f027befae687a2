#include "pg/pool.h"

#include "support/proxy.h"
#include "support/testing.h"

namespace pgrt::test {
namespace {

TEST_CASE("a job outlasts one refusal of the pool's only connection, but not an outage") {
  Proxy proxy(Cluster::Shared().port());
  internal::Monitor monitor;
  const auto connect = [&] {
    return internal::Connection(LoopbackDsn(proxy.port(), "postgres", "postgres"), 10'000ms,
                                monitor, nullptr);
  };
  internal::Pool pool({.shared = 1, .long_jobs = 0}, connect, nullptr);
  const auto run_and_close = [&] {
    return pool.RunAndWait({}, [](internal::Session& session) { session.connection().Close(); });
  };
  REQUIRE(run_and_close() == absl::OkStatus());

  proxy.LoseAnswerTo("database");
  CHECK(run_and_close() == absl::OkStatus());
  CHECK(proxy.answers_lost() == 1);

  const ReservedPort nobody;
  proxy.Redirect(nobody.number());
  CHECK(absl::IsUnavailable(run_and_close()));
}

}  // namespace
}  // namespace pgrt::test
