// Row-level security for 1,000 subscribers, each with settings of its own.

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "harness/contacts.h"
#include "harness/ledger.h"
#include "harness/meters.h"
#include "harness/pgrt_reader.h"
#include "harness/secured_contacts.h"
#include "workloads/workloads.h"

namespace bench {
namespace {

std::string UserName(int64_t subscription) { return absl::StrCat("user-", subscription); }

// A secured `contacts` table, and a device that serves its tenants.
class Tenants : SecuredContacts {
 public:
  explicit Tenants(const Settings& settings)
      : SecuredContacts(settings, R"(
          ALTER TABLE contacts ENABLE ROW LEVEL SECURITY;
          CREATE POLICY tenant ON contacts FOR SELECT USING (
            org_id = current_setting('app.org_id')
            AND owner_id IN ('everyone', current_setting('app.user_id'))))"),
        count_(settings.Scaled(1000)) {}

  // Subscribes every identity to the whole table, or to the rows that it owns.
  void Subscribe(bool own_rows_only) {
    reader_.Unsubscribe();
    reader_.Subscribe(count_, [&](int64_t subscription) {
      const std::string user = UserName(subscription);
      return pgrt::SubscriptionSpec{
          .table = "contacts",
          .condition = own_rows_only ? absl::StrFormat(R"({"owner_id":"%s"})", user) : "",
          .role = role_,
          .settings = {{"app.org_id", "acme"}, {"app.user_id", user}}};
    });
  }

  // Each returns deliveries/s.
  double DrainSharedRows(int64_t changes) {
    return DrainChecked<BroadcastLedger>(changes, changes * count_,
                                         [](int64_t) { return std::string("everyone"); });
  }
  double DrainOwnedRows(int64_t changes) {
    return DrainChecked<AddressedLedger>(
        changes, changes, [this](int64_t id) { return UserName(Addressee(id, count_)); });
  }

 private:
  template <typename Ledger>
  double DrainChecked(int64_t changes, int64_t deliveries,
                      absl::FunctionRef<std::string(int64_t id)> owner) {
    // Only the policy keeps this row back, so a run that skipped the checks would fail.
    const int64_t hidden = ids_.Take(1).first;
    const IdRange ids = ids_.Take(changes);
    reader_.Accumulate([&] {
      writer_.Insert(hidden, {.org_id = "rival", .owner_id = owner(hidden)});
      for (int64_t id = ids.first; id < ids.end(); ++id) {
        writer_.Insert(id, {.org_id = "acme", .owner_id = owner(id)});
      }
    });
    Ledger ledger(ids, count_);
    const Stopwatch draining;
    reader_.Receive(deliveries,
                    [&](int64_t subscription, int64_t id) { ledger.Record(subscription, id); });
    const double seconds = draining.Seconds();
    reader_.ExpectNoMore();
    return static_cast<double>(deliveries) / seconds;
  }

  int64_t count_;
};

}  // namespace

void Identities(const Settings& settings, Report& report) {
  const Metric all{"All match every change", "checked deliveries/s"};
  const Metric one{"Each change matches one", all.unit};
  Tenants tenants(settings);
  tenants.Subscribe(/*own_rows_only=*/false);
  for (int i = 0; i < settings.repetitions; ++i) {
    report.Add(all, Side::kLibpgrt, tenants.DrainSharedRows(settings.Scaled(500)));
  }
  tenants.Subscribe(/*own_rows_only=*/true);
  for (int i = 0; i < settings.repetitions; ++i) {
    report.Add(one, Side::kLibpgrt, tenants.DrainOwnedRows(settings.Scaled(20'000)));
  }
  report.Judge(all.name + ", deliveries/s", report.Median(all), Bound::kAtLeast, 100'000);
  report.AddPlot({"identities", "Row-level security with distinct identities", {all, one}});
}

}  // namespace bench
