#include "device/registrar.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/json.h"
#include "base/status.h"
#include "deliver/stream.h"
#include "log/reader.h"
#include "spec/validate.h"

namespace pgrt::internal {
namespace {

using Purpose = Request::Purpose;

constexpr size_t kRequestsAtOnce = 2000;

// A start that is not of this history becomes the present under another epoch, which makes the
// worker send a gap.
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
  return absl::AlreadyExistsError(Cat("subscription ", JsonString(name),
                                      " exists with another spec, or on a table that has been "
                                      "dropped; delete it first, or choose another name"));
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
  std::unique_lock lock(mutex_);
  inserted_.wait_for(lock, std::chrono::seconds(1), [&] { return !inserting_; });
}

void Registrar::SetInserting(bool inserting) {
  const std::lock_guard lock(mutex_);
  inserting_ = inserting;
  inserted_.notify_all();
}

void Registrar::Run() {
  while (!inbox_.closed()) {
    Clock::time_point wake_at = kNever;
    for (const RequestPtr& request : postponed_) wake_at = std::min(wake_at, request->retry_at);
    std::vector<RequestPtr> requests = inbox_.Take(wake_at, kRequestsAtOnce);
    const Clock::time_point now = Clock::now();
    for (RequestPtr& request : postponed_) {
      if (request->retry_at <= now && requests.size() < 2 * kRequestsAtOnce) {
        requests.push_back(std::move(request));
      }
    }
    std::erase(postponed_, nullptr);

    Attempts attempts;
    attempts.reserve(requests.size());
    for (RequestPtr& request : requests) {
      if (request->failures == 0) request->first_tried_at = now;
      attempts.push_back({std::move(request)});
      Validate(attempts.back());
    }
    // The start is taken after capture has begun, and before the table is described. So whatever
    // changes the table after that description is met in the log.
    for (const auto step :
         {&Registrar::FindTables, &Registrar::ChooseStarts, &Registrar::FindStoredRows,
          &Registrar::Compile, &Registrar::StoreRows}) {
      if (std::any_of(attempts.begin(), attempts.end(), std::mem_fn(&Attempt::ok))) {
        (this->*step)(attempts);
      }
    }
    for (Attempt& attempt : attempts) Conclude(attempt);
  }
  for (RequestPtr& request : inbox_.Take()) postponed_.push_back(std::move(request));
  for (const RequestPtr& request : postponed_) {
    Refuse(*request, absl::CancelledError("the device is closed"));
  }
  postponed_.clear();
}

void Registrar::Validate(Attempt& attempt) {
  const Request& request = *attempt.request;
  if (request.subscriber && request.subscriber->stream->HasEnded(*request.subscriber)) {
    attempt.status = EndedEarly();
    return;
  }
  // A spec that this library wrote is not held to the limits on input.
  auto condition = request.purpose == Purpose::kRebind ? Condition::Parse(request.spec.condition)
                                                       : ValidateSpec(request.spec);
  attempt.status = condition.status();
  if (condition.ok()) attempt.condition = *std::move(condition);
  if (request.purpose == Purpose::kRebind) {
    attempt.table_id = request.subscriber->filter.shape->table->id;
  }
}

void Registrar::FindTables(Attempts& attempts) {
  std::map<std::string_view, size_t> index_of;
  std::vector<Transaction> finds;
  const auto needs_table = [](const Attempt& attempt) {
    return attempt.ok() && attempt.table_id == 0;
  };
  for (const Attempt& attempt : attempts) {
    const std::string& name = attempt.request->spec.table;
    if (needs_table(attempt) && index_of.try_emplace(name, finds.size()).second) {
      finds.push_back(Transaction::Write(
          {{"SELECT postg_realtime.find_subscribable($1, pg_catalog.current_schemas(false))",
            {name}}}));
    }
  }
  const auto found = connection_.RunAll(finds);
  for (Attempt& attempt : attempts) {
    if (!needs_table(attempt)) continue;
    const auto& result = found[index_of[attempt.request->spec.table]];
    attempt.status = result.status();
    if (result.ok()) attempt.table_id = static_cast<int32_t>(result->Integer(0, 0));
  }
}

void Registrar::ChooseStarts(Attempts& attempts) {
  const absl::StatusOr<Position> now = ReadNow(connection_);
  const PositionRef shared_now = now.ok() ? Share(*now) : nullptr;
  for (Attempt& attempt : attempts) {
    attempt.status.Update(now.status());
    attempt.start = shared_now;
    if (!attempt.ok() || attempt.request->spec.after.empty()) continue;
    const auto after = ResumePoint(attempt.request->spec.after, *now);
    attempt.status = after.status();
    if (after.ok()) attempt.start = *after;
  }
}

void Registrar::FindStoredRows(Attempts& attempts) {
  std::vector<Attempt*> named;
  std::vector<Transaction> selects;
  for (Attempt& attempt : attempts) {
    const Request& request = *attempt.request;
    if (!attempt.ok() || request.spec.name.empty()) continue;
    if (request.subscriber) attempt.status = store_.Attach(request.subscriber);
    if (!attempt.ok()) continue;
    named.push_back(&attempt);
    selects.push_back(SelectStoredRows(DeviceOf(request), &request.spec));
  }
  if (named.empty()) return;
  // An earlier holder of the name may have left a position, or a deletion.
  const absl::Status flushed = store_.Flush(connection_);
  const auto results = connection_.RunAll(selects);
  for (size_t i = 0; i < named.size(); ++i) {
    Attempt& attempt = *named[i];
    auto rows = ParseStoredRows(results[i]);
    attempt.status = flushed.ok() ? rows.status() : flushed;
    if (!attempt.ok() || rows->empty()) continue;

    const SubscriptionSpec& spec = attempt.request->spec;
    const StoredRow& stored = attempt.stored.emplace(std::move(rows->front()));
    if (!stored.spec.ok() || stored.table_id != attempt.table_id || !stored.same_additional_data ||
        stored.spec->role != RoleOf(spec) || stored.spec->initial != spec.initial ||
        stored.spec->type != (spec.type.empty() ? kDefaultType : spec.type)) {
      attempt.status = NameTaken(spec.name);
      continue;
    }
    attempt.stored_condition = Condition::Parse(stored.spec->condition).value_or(Condition());
    // Values such as "now" were read once, when it was created.
    if (stored.same_written_condition) attempt.condition = attempt.stored_condition;
    attempt.start = stored.position;
    attempt.row_id = stored.id;
  }
}

void Registrar::Compile(Attempts& attempts) {
  std::set<Catalog::Key> keys;
  for (const Attempt& attempt : attempts) {
    if (attempt.ok()) keys.emplace(attempt.table_id, RoleOf(attempt.request->spec));
  }
  const absl::Status refreshed = catalog_.Refresh(keys);
  std::vector<Compiler::Job> jobs;
  for (Attempt& attempt : attempts) {
    attempt.status.Update(refreshed);
    if (!attempt.ok()) continue;
    const SubscriptionSpec& spec = attempt.request->spec;
    const Catalog::Entry& entry = catalog_.Get({attempt.table_id, RoleOf(spec)});
    attempt.status = entry.locked ? absl::UnavailableError("the table stays locked; try again")
                                  : entry.table.status();
    if (!attempt.ok()) continue;
    jobs.push_back({&spec, &attempt.condition, *entry.table, &attempt.filter, &attempt.status});
    if (attempt.stored) {
      jobs.push_back({&*attempt.stored->spec, &attempt.stored_condition, *entry.table,
                      &attempt.stored_filter, &attempt.stored_status});
    }
  }
  compiler_.Compile(jobs);
}

void Registrar::StoreRows(Attempts& attempts) {
  std::vector<NewRow> rows;
  for (Attempt& attempt : attempts) {
    Request& request = *attempt.request;
    if (!attempt.ok() || request.purpose == Purpose::kRebind) continue;
    if (attempt.stored) {
      if (IsTransient(attempt.stored_status)) {
        attempt.status = attempt.stored_status;
      } else if (!attempt.stored_status.ok() || attempt.filter != attempt.stored_filter) {
        attempt.status = NameTaken(request.spec.name);
      }
      continue;
    }
    Hub& hub = *context_.hub;
    attempt.row_id = hub.RowId(request.subscriber ? request.subscriber->number : hub.next_number++);
    rows.push_back({attempt.row_id, &DeviceOf(request), &request.spec, &attempt.filter,
                    attempt.start.get(), std::exchange(request.insert_tried, true),
                    &attempt.status});
  }
  SetInserting(true);
  if (inbox_.closed()) {
    for (const NewRow& row : rows) *row.status = absl::CancelledError("the device is closed");
  } else {
    InsertRows(context_, connection_, rows);
  }
  SetInserting(false);
}

void Registrar::Conclude(Attempt& attempt) {
  Request& request = *attempt.request;
  if (!attempt.ok()) {
    const Clock::time_point now = Clock::now();
    const bool patient = request.purpose == Purpose::kRebind ||
                         now - request.first_tried_at < context_.network_timeout();
    if (!absl::IsUnavailable(attempt.status) || !patient) return Refuse(request, attempt.status);
    request.retry_at = now + ReconnectDelay(request.failures++);
    postponed_.push_back(std::move(attempt.request));
    return;
  }

  if (request.subscriber) {
    Subscriber& subscriber = *request.subscriber;
    Stream& stream = *subscriber.stream;
    subscriber.filter = std::move(attempt.filter);
    subscriber.has_row = true;
    if (!stream.Accept(subscriber, MatchModeOf(subscriber.filter))) {
      return Refuse(request, EndedEarly());
    }
    if (request.purpose == Purpose::kRebind) {
      if (request.access_changed) stream.SendGap(subscriber, GapReason::kSchema, nullptr);
      context_.hub->worker.Post({request.subscriber, kHeldRebinding});
      return;
    }
    if (subscriber.permanence) {
      subscriber.permanence->row_id = attempt.row_id;
      store_.Confirm(subscriber);
    }
    if (attempt.stored ? attempt.stored->awaits_initial : request.spec.initial) {
      loader_.Submit(request.subscriber);
    } else {
      stream.SendReady(subscriber, attempt.start);
      context_.hub->worker.Post({request.subscriber, kHeldStarting});
    }
  }
  if (request.reply) request.reply->set_value(absl::OkStatus());
}

void Registrar::Refuse(Request& request, const absl::Status& status) {
  if (request.subscriber) {
    Subscriber& subscriber = *request.subscriber;
    if (request.insert_tried && !subscriber.permanence) subscriber.has_row = true;
    subscriber.stream->End(subscriber, absl::IsCancelled(status) ? absl::OkStatus() : status);
    context_.hub->worker.Post({request.subscriber, kHeldStarting | kHeldRebinding});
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
