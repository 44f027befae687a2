#ifndef PGRT_ACCESS_ADMISSION_H_
#define PGRT_ACCESS_ADMISSION_H_

#include <string>

#include "absl/status/status.h"
#include "access/access.h"
#include "pg/pooled_session.h"

namespace pgrt::internal {

// Who may make a subscription is decided by inserting its row into `postg_realtime.subscriptions`
// under its own role and settings, where the operator's policies apply. The device's own role is
// trusted with any. Borrows from `identity`.
class Admission {
 public:
  Admission(const Identity& identity, const std::string& login_role)
      : identity_(identity), trusted_(identity.role == login_role) {}

  // Whether no policy applies, and the row may be written whole.
  bool trusted() const { return trusted_; }
  // Where the row is to be inserted.
  const char* relation() const {
    return trusted_ ? "postg_realtime.all_subscriptions" : "postg_realtime.subscriptions";
  }

  // Call before the insert is sent.
  void Prepare(Session& session) const;
  // Comes before the insert, in its transaction.
  Statement Act(Millis timeout) const { return ActAs(identity_, timeout); }

  absl::Status ExplainRefusal(const absl::Status& cause, bool has_conditions_sql) const;

 private:
  const Identity& identity_;
  const bool trusted_;
};

}  // namespace pgrt::internal

#endif  // PGRT_ACCESS_ADMISSION_H_
