#ifndef PGRT_TESTS_INSTALLATION_SHOP_H_
#define PGRT_TESTS_INSTALLATION_SHOP_H_

#include <string>

#include "support/testing.h"

namespace pgrt::test {

// A database in use. `item` is captured with a row filter and a column list, and `note` by its
// comment. `shopper` is a subscribable role and `courier` a device's, and the device "hooks" has a
// permanent subscription with a backlog.
struct Shop : Database {
  explicit Shop(const DatabaseOptions& options = {});

  // Runs pg_dump as a superuser, and returns the file.
  std::string Dump(const Strings& flags) const;
};

// Runs pg_restore, or psql for a plain dump, as a superuser. Any error fails the test.
void RestoreDump(const std::string& dump, const std::string& dsn, const Strings& flags = {});

// What `status` finds wrong.
Strings ProblemsOf(const std::string& dsn);

// Checks that a shop, or a copy of one, is healthy and has its capture settings and its roles'
// rights. `as_owner` are the options of a device that runs as the schema's owner.
void CheckShopWorks(const DeviceOptions& as_owner);

// Whether any of the lines holds all of the words.
bool AnyMentions(const Strings& lines, const Strings& words);

}  // namespace pgrt::test

#endif  // PGRT_TESTS_INSTALLATION_SHOP_H_
