#ifndef PGRT_ADMIN_EMBEDDED_SQL_H_
#define PGRT_ADMIN_EMBEDDED_SQL_H_

// Defined by the build, from the folder sql/.

namespace pgrt::internal {

extern const int kSchemaVersion;
extern const char* const kInstallScript;

}  // namespace pgrt::internal

#endif  // PGRT_ADMIN_EMBEDDED_SQL_H_
