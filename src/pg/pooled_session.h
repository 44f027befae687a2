#ifndef PGRT_PG_POOLED_SESSION_H_
#define PGRT_PG_POOLED_SESSION_H_

#include <algorithm>
#include <functional>
#include <iterator>
#include <string>
#include <vector>

#include "pg/connection.h"

namespace pgrt::internal {

// Names of custom settings, such as app.user_id: in lower case, sorted and distinct.
using SettingNames = std::vector<std::string>;

// A connection, and the custom settings that have been set on it. A backend never forgets one: from
// then on it reads as '' instead of NULL, which a policy can tell apart. For one thread at a time.
class Session {
 public:
  explicit Session(const std::function<Connection()>& connect) : connection_(connect()) {}

  Connection& connection() { return connection_; }
  bool connected() const { return connection_.connected(); }

  // Whether somebody who sets just `names` would find no trace of any other setting.
  bool Suits(const SettingNames& names) const {
    return !connected() ||
           std::includes(names.begin(), names.end(), defined_.begin(), defined_.end());
  }
  size_t settings_defined() const { return defined_.size(); }

  // Call before acting for somebody who sets `names`. Changes backends unless this one suits.
  void PrepareFor(const SettingNames& names) {
    if (!Suits(names)) connection_.Close();
    NoteSettings(names);
  }

  // Call instead if no policy or condition will run.
  void NoteSettings(const SettingNames& names) {
    if (!connected()) defined_.clear();
    SettingNames all;
    std::set_union(defined_.begin(), defined_.end(), names.begin(), names.end(),
                   std::back_inserter(all));
    defined_ = std::move(all);
  }

 private:
  Connection connection_;
  SettingNames defined_;
};

}  // namespace pgrt::internal

#endif  // PGRT_PG_POOLED_SESSION_H_
