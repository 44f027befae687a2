#ifndef PGRT_REGISTRY_REGISTRAR_H_
#define PGRT_REGISTRY_REGISTRAR_H_

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "access/access_cache.h"
#include "base/interner.h"
#include "deliver/payload.h"
#include "pg/pool.h"
#include "query/query_compiler.h"
#include "registry/context.h"
#include "registry/store.h"
#include "registry/subscription_rows.h"
#include "remote/compiler.h"

namespace pgrt::internal {

// Something for the registrar to do.
struct Request {
  enum class Purpose : uint8_t {
    kSubscribe,
    // Store a permanent subscription without attaching. There is no member.
    kCreate,
    // Compile a subscriber's filter again, since its table has changed.
    kRecompile,
  };

  Purpose purpose = Purpose::kSubscribe;
  SubscriptionSpec spec = {};
  MemberRef member = {};
  // Of kCreate.
  std::string device_id = {};
  // Of kRecompile.
  int32_t table_id = 0;
  // Of kRecompile, for a live query: the relations that it has been seen to lock.
  std::set<int64_t> observed = {};
  // Set if the caller waits.
  std::optional<std::promise<absl::Status>> reply = {};

  // The registrar's own, across tries.
  int failures = 0;
  bool insert_tried = false;
  Clock::time_point first_tried_at = {};
};

using RequestPtr = std::unique_ptr<Request>;

// A member whose spec has been accepted, or compiled again. Unless it needs initial rows, it has
// been sent `ready`.
struct Registration {
  MemberRef member;
  Filter filter;
  ViewerRef viewer;
  // Of a permanent one that has just attached.
  std::string row_id;
  bool recompiled = false;
  bool marks = false;
  // Of a shared one that has just attached, which has not been sent it.
  PayloadRef ready = {};
};

// The same for a live query, which has been sent nothing.
struct QueryRegistration {
  MemberRef member;
  CompiledQuery query;
  ViewerRef viewer;
  bool recompiled = false;
};

// The thread that turns specs into subscribers. It takes all requests that are waiting, so they
// share each step's round trip, and each succeeds or fails by itself.
class Registrar {
 public:
  // The callbacks run on the registrar's thread. A member that is refused is ended instead.
  Registrar(const Context& context, Pool& pool, AccessCache& access, Store& store,
            std::function<void(Registration)> on_registered,
            std::function<void(QueryRegistration)> on_query)
      : context_(context),
        pool_(pool),
        access_(access),
        store_(store),
        on_registered_(std::move(on_registered)),
        on_query_(std::move(on_query)),
        compiler_(context.network_timeout()),
        query_compiler_(compiler_, static_cast<Level>(context.options.live_level),
                        context.network_timeout()) {}

  // Thread-safe.
  void Submit(RequestPtr request);
  // Thread-safe. Waits briefly for an insert that is under way.
  void Stop();

  // Returns after `Stop`, having refused what was left.
  void Run();

 private:
  // One try at a request.
  struct Attempt {
    bool ok() const { return status.ok(); }

    RequestPtr request;
    absl::Status status = {};
    Condition condition = {};
    int32_t table_id = 0;
    PositionRef start = {};
    ViewerRef viewer = {};
    Filter filter = {};
    std::string row_id = {};
    // Of a live query, whose `filter` is that of its own table.
    std::optional<CompiledQuery> query = {};
    // Of a permanent subscription that exists, and its spec compiled for comparison.
    std::optional<StoredRow> stored = {};
    Condition stored_condition = {};
    Filter stored_filter = {};
    absl::Status stored_status = {};
    // Instead of `stored`, if that has another spec and the new one says `replace`.
    std::optional<StoredRow> replaced = {};
  };
  using Attempts = std::vector<Attempt>;

  Attempts TakeRequests();
  void Validate(Attempt& attempt) const;
  void TakeSteps(Session& session, Attempts& attempts);
  void FindTables(Session& session, Attempts& attempts);
  void ChooseStarts(Session& session, Attempts& attempts);
  void FindStoredRows(Session& session, Attempts& attempts);
  static void NoteOtherSpec(Attempt& attempt);
  void Compile(Session& session, Attempts& attempts);
  void CompileQueries(Session& session, Attempts& attempts);
  void StoreRows(Session& session, Attempts& attempts);
  void SetInserting(bool inserting);
  void Conclude(Attempt& attempt);
  void HandOver(Attempt& attempt);
  void Postpone(RequestPtr request, const absl::Status& cause);
  void Refuse(Request& request, const absl::Status& status);

  ViewerRef ShareViewer(const AccessRef& access, const SubscriptionSpec& spec);
  const std::string& DeviceOf(const Request& request) const;
  const std::string& RoleOf(const SubscriptionSpec& spec) const;

  const Context& context_;
  Pool& pool_;
  AccessCache& access_;
  Store& store_;
  const std::function<void(Registration)> on_registered_;
  const std::function<void(QueryRegistration)> on_query_;
  Inbox<RequestPtr> inbox_;
  Compiler compiler_;
  QueryCompiler query_compiler_;
  Interner<Viewer> viewers_;
  // By when to try them again.
  std::multimap<Clock::time_point, RequestPtr> postponed_;

  Mutex mutex_;
  CondVar inserted_;
  bool inserting_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace pgrt::internal

#endif  // PGRT_REGISTRY_REGISTRAR_H_
