#ifndef PGRT_TESTS_SUPPORT_TESTING_H_
#define PGRT_TESTS_SUPPORT_TESTING_H_

// What every test needs. support/stage.h and support/ping.h add fixtures.

#include <doctest/doctest.h>

#include <ostream>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "pgrt/admin.h"
#include "pgrt/device.h"
#include "support/check.h"
#include "support/cluster.h"
#include "support/connection.h"
#include "support/consumer.h"
#include "support/database.h"
#include "support/json.h"

namespace pgrt::test {
using Code = absl::StatusCode;
}

template <>
struct doctest::StringMaker<pgrt::test::Strings> {
  static String convert(const pgrt::test::Strings& strings) {
    return ("[" + absl::StrJoin(strings, ", ") + "]").c_str();
  }
};

#endif  // PGRT_TESTS_SUPPORT_TESTING_H_
