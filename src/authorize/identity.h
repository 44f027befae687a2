#ifndef PGRT_AUTHORIZE_IDENTITY_H_
#define PGRT_AUTHORIZE_IDENTITY_H_

#include <map>
#include <memory>
#include <string>

#include "base/clock.h"
#include "pg/statement.h"

namespace pgrt::internal {

// Whom a subscription acts for. Equal ones are shared, so they compare by address. Immutable.
struct Identity {
  std::string role;
  std::map<std::string, std::string> settings;
};

using IdentityRef = std::shared_ptr<const Identity>;

// Prepares the rest of a transaction to act for `identity`, to read and write values as images hold
// them, and to give each statement `timeout`. The search_path stays, as users' functions rely on
// it.
Statement ActAs(const Identity& identity, Millis timeout, const char* date_order = "MDY");

}  // namespace pgrt::internal

#endif  // PGRT_AUTHORIZE_IDENTITY_H_
