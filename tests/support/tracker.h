#ifndef PGRT_TESTS_SUPPORT_TRACKER_H_
#define PGRT_TESTS_SUPPORT_TRACKER_H_

// A multi-tenant issue tracker with chat, secured as such applications usually are: its policies
// look memberships up, in subqueries and in definer functions.
//
// User 2 subscribes with the role "authenticated" and the setting request.jwt.claims = {"sub": 2}.

#include "support/database.h"

namespace pgrt::test {

// Creates the tables, their policies and a few rows, all owned by the database's owner. It also
// creates the subscribers' role `authenticated`, and the login `rt` for devices, which is a member
// of it. No table is subscribable yet.
void BuildTracker(Database& db);

// Makes all of the tracker's tables subscribable, `authenticated` a subscriber and `rt` a device.
void MakeTrackerSubscribable(Database& db);

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_TRACKER_H_
