#include "access/admission.h"

#include "base/status.h"

namespace pgrt::internal {

void Admission::Prepare(Session& session) const {
  if (trusted_) {
    session.NoteSettings(identity_.setting_names());
  } else {
    session.PrepareFor(identity_.setting_names());
  }
}

absl::Status Admission::ExplainRefusal(const absl::Status& cause, bool has_conditions_sql) const {
  if (IsTransient(cause) || trusted_) return cause;
  const std::string remedy =
      has_conditions_sql
          ? "Subscribable roles may not store conditions_sql; use condition"
          : Cat("The role must be among subscribable_roles, and a policy must allow this condition "
                "and these settings, such as: CREATE POLICY may_subscribe ON "
                "postg_realtime.subscriptions TO ",
                QuoteIdentifier(identity_.role),
                " USING (additional_data->'inputCondition'->>'orgId' = "
                "current_setting('app.org_id'))");
  return Restate(cause, absl::StatusCode::kPermissionDenied,
                 Cat("role ", identity_.role, " may not make this subscription: ", Message(cause),
                     ". ", remedy));
}

}  // namespace pgrt::internal
