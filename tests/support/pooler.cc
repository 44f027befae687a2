#include "support/pooler.h"

#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"

namespace pgrt::test {

Pooler::Pooler(Database& db, int pool_size) {
  const std::filesystem::path folder = NewScratchFolder();
  const std::string users = folder / "users.txt";
  const std::string settings = folder / "pgbouncer.ini";
  std::ofstream(users) << db.Value(
      R"(SELECT string_agg(format('"%s" ""', rolname), E'\n') || E'\n' FROM pg_roles WHERE rolcanlogin)");
  std::ofstream(settings) << absl::StrCat(
      "[databases]\n* = host=127.0.0.1 port=", db.cluster().port(),
      "\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = ", port(),
      "\nunix_socket_dir =\nauth_type = trust\nauth_file = ", users,
      "\npool_mode = transaction\nserver_round_robin = 1\ndefault_pool_size = ", pool_size, "\n");
  for (const std::string& file : {users, settings}) {
    std::filesystem::permissions(file, std::filesystem::perms::others_read,
                                 std::filesystem::perm_options::add);
  }

  // Debian puts it outside an ordinary user's PATH.
  const char* program =
      std::filesystem::exists("/usr/sbin/pgbouncer") ? "/usr/sbin/pgbouncer" : "pgbouncer";
  process_ = std::make_unique<Process>(Strings{program, settings}, Account::kServer);
  WaitUntil("PgBouncer to start", [&] {
    if (!process_->Running()) Fail("PgBouncer did not start: " + process_->errors());
    return PQping(db.DsnAt(port()).c_str()) == PQPING_OK;
  });
}

}  // namespace pgrt::test
