#include "registry/registrar.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/json.h"
#include "base/status.h"
#include "deliver/stream.h"
#include "filter/draft.h"
#include "log/reader.h"
#include "spec/validate.h"

namespace pgrt::internal {
namespace {

using Purpose = Request::Purpose;

constexpr size_t kRequestsAtOnce = 2000;

// A start that is not of this history becomes the present under another epoch, which makes the
// scheduler send a gap.
PositionRef Rewound(const Position& now) {
  return Share({.epoch = now.epoch ^ 1, .base = now.base});
}

absl::StatusOr<PositionRef> ResumePoint(const std::string& token, const Position& now) {
  PGRT_ASSIGN_OR_RETURN(Position after, Position::Decode(token));
  if (after.lineage() != now.lineage()) {
    return absl::FailedPreconditionError(
        "the position is from another database, or from before a restore or a new installation; "
        "subscribe without it, and refetch");
  }
  if (after.epoch != now.epoch || after.Horizon() > now.base.xmax) return Rewound(now);
  return Share(std::move(after));
}

absl::Status EndedEarly() {
  return absl::AbortedError("the subscription ended before it was ready");
}

absl::Status NameTaken(const std::string& name) {
  return absl::AlreadyExistsError(
      Cat("subscription ", JsonString(name),
          " exists with another spec, or on a table that has been "
          "dropped; set replace, delete it first, or choose another name"));
}

}  // namespace

void Registrar::Submit(RequestPtr request) {
  Request& submitted = *request;
  if (!inbox_.Post(std::move(request)))
    Refuse(submitted, absl::CancelledError("the device is closed"));
}

void Registrar::Stop() {
  inbox_.Close();
  // An insert that is abandoned could commit after the device has removed its rows.
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
  const Lock lock(mutex_);
  while (inserting_ && inserted_.WaitUntil(mutex_, deadline)) {
  }
}

void Registrar::SetInserting(bool inserting) {
  const Lock lock(mutex_);
  inserting_ = inserting;
  inserted_.NotifyAll();
}

void Registrar::Run() {
  while (!inbox_.closed()) {
    Attempts attempts = TakeRequests();
    if (std::any_of(attempts.begin(), attempts.end(), std::mem_fn(&Attempt::ok))) {
      const absl::Status ran =
          pool_.RunAndWait({}, [&](Session& session) { TakeSteps(session, attempts); });
      for (Attempt& attempt : attempts) attempt.status.Update(ran);
    }
    for (Attempt& attempt : attempts) Conclude(attempt);
  }
  const absl::Status closed = absl::CancelledError("the device is closed");
  for (const RequestPtr& request : inbox_.Take()) Refuse(*request, closed);
  for (const auto& request : std::exchange(postponed_, {})) Refuse(*request.second, closed);
}

Registrar::Attempts Registrar::TakeRequests() {
  std::vector<RequestPtr> requests =
      inbox_.Take(postponed_.empty() ? kNever : postponed_.begin()->first, kRequestsAtOnce);
  const Clock::time_point now = Clock::now();
  while (!postponed_.empty() && postponed_.begin()->first <= now &&
         requests.size() < 2 * kRequestsAtOnce) {
    requests.push_back(std::move(postponed_.extract(postponed_.begin()).mapped()));
  }
  Attempts attempts;
  attempts.reserve(requests.size());
  for (RequestPtr& request : requests) {
    if (request->failures == 0) request->first_tried_at = now;
    attempts.push_back({std::move(request)});
    Validate(attempts.back());
  }
  return attempts;
}

void Registrar::Validate(Attempt& attempt) const {
  const Request& request = *attempt.request;
  if (request.member && request.member->stream->WishesOf(*request.member).ended) {
    attempt.status = EndedEarly();
    return;
  }
  // A spec that this library wrote is not held to the limits on input.
  auto condition = request.purpose == Purpose::kRecompile ? Condition::Parse(request.spec.condition)
                                                          : ValidateSpec(request.spec);
  attempt.status = condition.status();
  if (condition.ok()) attempt.condition = *std::move(condition);
  if (attempt.ok() && !request.spec.where_sql.empty() && !context_.options.allow_where_sql) {
    attempt.status = absl::PermissionDeniedError(
        "where_sql needs a device with allow_where_sql; set that only if all specs come from "
        "trusted code");
  }
  attempt.table_id = request.table_id;
  if (attempt.ok() && IsLive(request.spec)) attempt.query.emplace();
}

void Registrar::TakeSteps(Session& session, Attempts& attempts) {
  // The start is taken after capture has begun, and before the table is described. So whatever
  // changes the table after that description is met in the log.
  for (const auto step :
       {&Registrar::FindTables, &Registrar::ChooseStarts, &Registrar::FindStoredRows,
        &Registrar::Compile, &Registrar::CompileQueries, &Registrar::StoreRows}) {
    if (std::any_of(attempts.begin(), attempts.end(), std::mem_fn(&Attempt::ok))) {
      (this->*step)(session, attempts);
    }
  }
}

void Registrar::FindTables(Session& session, Attempts& attempts) {
  std::map<std::string_view, size_t> index_of;
  std::vector<Transaction> finds;
  const auto needs_table = [](const Attempt& attempt) {
    return attempt.ok() && !attempt.query && attempt.table_id == 0;
  };
  for (const Attempt& attempt : attempts) {
    const std::string& name = attempt.request->spec.table;
    if (needs_table(attempt) && index_of.try_emplace(name, finds.size()).second) {
      finds.push_back(Transaction::Write(
          {{"SELECT postg_realtime.find_subscribable($1, pg_catalog.current_schemas(false))",
            {name}}}));
    }
  }
  const auto found = session.connection().RunAll(finds);
  for (Attempt& attempt : attempts) {
    if (!needs_table(attempt)) continue;
    const auto& result = found[index_of[attempt.request->spec.table]];
    attempt.status = result.status();
    if (result.ok()) attempt.table_id = static_cast<int32_t>(result->Integer(0, 0));
  }
}

void Registrar::ChooseStarts(Session& session, Attempts& attempts) {
  const absl::StatusOr<Position> now = ReadNow(session.connection());
  const PositionRef shared_now = now.ok() ? Share(*now) : nullptr;
  for (Attempt& attempt : attempts) {
    attempt.status.Update(now.status());
    attempt.start = shared_now;
    if (!attempt.ok() || attempt.request->spec.after.empty()) continue;
    // A live query starts over, wherever its consumer was.
    if (attempt.query) {
      attempt.status = Position::Decode(attempt.request->spec.after).status();
      continue;
    }
    const auto after = ResumePoint(attempt.request->spec.after, *now);
    attempt.status = after.status();
    if (after.ok()) attempt.start = *after;
  }
}

void Registrar::FindStoredRows(Session& session, Attempts& attempts) {
  std::vector<Attempt*> named;
  std::vector<Transaction> selects;
  for (Attempt& attempt : attempts) {
    const Request& request = *attempt.request;
    if (!attempt.ok() || request.spec.name.empty()) continue;
    if (request.member) attempt.status = store_.Attach(request.member);
    if (!attempt.ok()) continue;
    named.push_back(&attempt);
    selects.push_back(SelectStoredRows(DeviceOf(request), &request.spec));
  }
  if (named.empty()) return;
  // An earlier holder of the name may have left a position, or a deletion.
  const absl::Status flushed = store_.Flush(session.connection());
  const auto results = session.connection().RunAll(selects);
  for (size_t i = 0; i < named.size(); ++i) {
    Attempt& attempt = *named[i];
    auto rows = ParseStoredRows(results[i]);
    attempt.status = flushed.ok() ? rows.status() : flushed;
    if (!attempt.ok() || rows->empty()) continue;

    const SubscriptionSpec& spec = attempt.request->spec;
    const StoredRow& stored = attempt.stored.emplace(std::move(rows->front()));
    attempt.start = stored.position;
    if (!stored.spec.ok() || stored.table_id != attempt.table_id || !stored.same_additional_data ||
        stored.spec->role != RoleOf(spec) || stored.spec->settings != spec.settings ||
        stored.spec->initial != spec.initial || stored.spec->shared != spec.shared ||
        std::max<int64_t>(stored.spec->partitions, 1) != std::max<int64_t>(spec.partitions, 1) ||
        stored.spec->type != (spec.type.empty() ? kDefaultType : spec.type)) {
      NoteOtherSpec(attempt);
      continue;
    }
    attempt.stored_condition = Condition::Parse(stored.spec->condition).value_or(Condition());
    // Values such as "now" were read once, when it was created.
    if (stored.same_written_condition) attempt.condition = attempt.stored_condition;
    attempt.row_id = stored.id;
  }
}

void Registrar::NoteOtherSpec(Attempt& attempt) {
  const SubscriptionSpec& spec = attempt.request->spec;
  if (!spec.replace) attempt.status = NameTaken(spec.name);
  attempt.replaced = std::exchange(attempt.stored, std::nullopt);
}

void Registrar::Compile(Session& session, Attempts& attempts) {
  AccessCache::RolesByTable wanted;
  for (const Attempt& attempt : attempts) {
    if (!attempt.ok() || attempt.query) continue;
    wanted[attempt.table_id].insert(RoleOf(attempt.request->spec));
  }
  if (wanted.empty()) return;
  const auto locked = access_.Refresh(session.connection(), wanted);
  std::vector<Compiler::Job> jobs;
  for (Attempt& attempt : attempts) {
    if (attempt.query) continue;
    attempt.status.Update(locked.status());
    if (!attempt.ok()) continue;
    const SubscriptionSpec& spec = attempt.request->spec;
    const absl::StatusOr<AccessRef> access =
        locked->contains(attempt.table_id)
            ? absl::UnavailableError("the table stays locked; try again")
            : access_.Get(attempt.table_id, RoleOf(spec)).access;
    attempt.status = access.status();
    if (!attempt.ok()) continue;
    attempt.viewer = ShareViewer(*access, spec);
    const Access& granted = *attempt.viewer->access;
    jobs.push_back({&spec, &attempt.condition, granted.table, &granted.role, &attempt.filter,
                    &attempt.status});
    if (attempt.stored) {
      jobs.push_back({&*attempt.stored->spec, &attempt.stored_condition, granted.table,
                      &granted.role, &attempt.stored_filter, &attempt.stored_status});
    }
  }
  compiler_.Compile(session.connection(), jobs);
}

void Registrar::CompileQueries(Session& session, Attempts& attempts) {
  std::vector<QueryCompiler::Job> jobs;
  for (Attempt& attempt : attempts) {
    if (!attempt.ok() || !attempt.query) continue;
    const Request& request = *attempt.request;
    jobs.push_back({&request.spec, &attempt.condition, &RoleOf(request.spec), &request.observed,
                    &*attempt.query, &attempt.status});
  }
  query_compiler_.Compile(session.connection(), jobs);
  for (Attempt& attempt : attempts) {
    if (!attempt.ok() || !attempt.query) continue;
    attempt.viewer = ShareViewer(attempt.query->plan->root().source->access, attempt.request->spec);
    const Filter& own = attempt.query->filters.front();
    attempt.filter = {own.shape, own.operands.Copy()};
  }
}

ViewerRef Registrar::ShareViewer(const AccessRef& access, const SubscriptionSpec& spec) {
  std::string key = Cat(reinterpret_cast<uintptr_t>(access.get()));
  for (const auto& setting : spec.settings) {
    Append(key, JsonString(setting.first), JsonString(setting.second));
  }
  ViewerRef viewer = viewers_.Find(key);
  if (!viewer) {
    viewer = std::make_shared<const Viewer>(Viewer{Identity(access->role, spec.settings), access});
    viewers_.Add(key, viewer);
  }
  return viewer;
}

void Registrar::StoreRows(Session& session, Attempts& attempts) {
  std::vector<NewRow> rows;
  for (Attempt& attempt : attempts) {
    Request& request = *attempt.request;
    if (!attempt.ok() || request.purpose == Purpose::kRecompile) continue;
    if (attempt.stored) {
      if (IsTransient(attempt.stored_status)) {
        attempt.status = attempt.stored_status;
      } else if (!attempt.stored_status.ok() || attempt.filter != attempt.stored_filter) {
        NoteOtherSpec(attempt);
      }
      if (attempt.stored || !attempt.ok()) continue;
    }
    if (request.spec.partitions > 1 && attempt.filter.shape->table->key.empty()) {
      attempt.status = absl::FailedPreconditionError(
          Cat("partitions needs a primary key of ", attempt.filter.shape->table->name,
              " that is not deferrable, and that the role can read"));
      continue;
    }
    Hub& hub = *context_.hub;
    attempt.row_id = hub.RowId(request.member ? request.member->number : hub.next_number++);
    rows.push_back({attempt.row_id, &DeviceOf(request), &request.spec, &attempt.filter,
                    &attempt.viewer->identity, attempt.start.get(),
                    std::exchange(request.insert_tried, true), &attempt.status,
                    attempt.replaced ? &*attempt.replaced : nullptr});
  }
  SetInserting(true);
  if (inbox_.closed()) {
    for (const NewRow& row : rows) *row.status = absl::CancelledError("the device is closed");
  } else {
    InsertRows(context_, session, rows);
  }
  SetInserting(false);
}

void Registrar::Conclude(Attempt& attempt) {
  Request& request = *attempt.request;
  if (!attempt.ok()) {
    const bool patient = request.purpose == Purpose::kRecompile ||
                         Clock::now() - request.first_tried_at < context_.network_timeout();
    if (!absl::IsUnavailable(attempt.status) || !patient) return Refuse(request, attempt.status);
    return Postpone(std::move(attempt.request), attempt.status);
  }

  if (request.member) {
    Member& member = *request.member;
    if (!member.stream->Accept(member, MatchModeOf(attempt.filter))) {
      return Refuse(request, EndedEarly());
    }
    HandOver(attempt);
  }
  if (request.reply) request.reply->set_value(absl::OkStatus());
}

void Registrar::HandOver(Attempt& attempt) {
  const Request& request = *attempt.request;
  Member& member = *request.member;
  if (attempt.query) {
    member.stream->SetReport(member, attempt.query->plan->report);
    return on_query_({request.member, *std::move(attempt.query), std::move(attempt.viewer),
                      request.purpose == Purpose::kRecompile});
  }
  PayloadRef ready;
  if (request.purpose == Purpose::kSubscribe && member.shared()) {
    ready = MakeReady(attempt.start, *attempt.viewer->access);
  } else if (request.purpose == Purpose::kSubscribe) {
    if (member.name) store_.Confirm(member, attempt.row_id);
    const std::optional<StoredRow>& earlier = attempt.stored ? attempt.stored : attempt.replaced;
    if (!request.spec.initial || (earlier && !earlier->awaits_initial)) {
      member.stream->SendReady(member, MakeReady(attempt.start, *attempt.viewer->access));
    }
  }
  on_registered_({request.member, std::move(attempt.filter), std::move(attempt.viewer),
                  member.name ? std::move(attempt.row_id) : std::string(),
                  request.purpose == Purpose::kRecompile, request.spec.marks, std::move(ready)});
}

void Registrar::Postpone(RequestPtr request, const absl::Status& cause) {
  if (request->member) {
    request->member->stream->SetHoldup(
        *request->member, HeldUpBy(Cat("its spec cannot be compiled yet: ", Message(cause))));
  }
  const Clock::time_point retry_at = Clock::now() + ReconnectDelay(request->failures++);
  postponed_.emplace(retry_at, std::move(request));
}

void Registrar::Refuse(Request& request, const absl::Status& status) {
  if (request.member) {
    Member& member = *request.member;
    member.stream->End(member, absl::IsCancelled(status) ? absl::OkStatus() : status);
    // One that was being compiled again is for the thread that serves it to clear away.
    if (request.purpose == Purpose::kSubscribe) {
      if (member.name) {
        store_.Detach(member);
      } else if (request.insert_tried) {
        store_.RemoveRow(member.id());
      }
      member.stream->Forget(member);
    }
  }
  if (request.reply) request.reply->set_value(status);
}

const std::string& Registrar::DeviceOf(const Request& request) const {
  return request.device_id.empty() ? context_.options.device_id : request.device_id;
}

const std::string& Registrar::RoleOf(const SubscriptionSpec& spec) const {
  return spec.role.empty() ? context_.login_role : spec.role;
}

}  // namespace pgrt::internal
