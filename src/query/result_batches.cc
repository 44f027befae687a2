#include "query/result_batches.h"

namespace pgrt::internal {

std::vector<PayloadRef> ResultBatcher::Initial(const Plan& plan, std::span<const RowRef> rows) {
  std::vector<RowChange> changes;
  changes.reserve(rows.size());
  for (const RowRef& row : rows) {
    changes.push_back({nullptr, &*row, static_cast<uint32_t>(changes.size())});
  }
  return Cut(plan, changes, Op::kInitial, nullptr);
}

std::span<const PayloadRef> ResultBatcher::Changes(const PlanRef& plan, const HeldRowsRef& from,
                                                   const HeldRowsRef& to,
                                                   const PositionRef& position) {
  if (from == last_.from && to == last_.to) return last_.batches;
  std::vector<RowChange> changes = Difference(from->result(), to->result());
  last_ = {from, to, {}};
  if (changes.empty()) return {};
  // Equal differences come close together, and each that is kept holds two results in memory.
  constexpr size_t kMostKnown = 512;
  if (known_.size() == kMostKnown) known_.erase(known_.begin(), known_.end());
  const auto known = known_.try_emplace({plan.get(), std::move(changes)});
  if (known.second) {
    known.first->second = {plan, from, to,
                           Cut(*plan, known.first->first.second, Op::kEnter, position)};
  }
  return last_.batches = known.first->second.batches;
}

void ResultBatcher::ForgetChanges() {
  known_.clear();
  last_ = {};
}

std::vector<PayloadRef> ResultBatcher::Cut(const Plan& plan, std::span<const RowChange> changes,
                                           Op arrival, const PositionRef& position) {
  std::vector<PayloadRef> batches;
  while (!changes.empty()) {
    size_t count = 0;
    for (int64_t bytes = 0;
         count < changes.size() && std::cmp_less(count, limits_.rows) && bytes < limits_.bytes;
         ++count) {
      for (const Row* row : {changes[count].before, changes[count].after}) {
        if (row != nullptr) bytes += std::ssize(row->text);
      }
    }
    std::shared_ptr<Payload> batch = MakeBatch(plan, changes.first(count), arrival);
    changes = changes.subspan(count);
    if (changes.empty()) batch->position = position;
    batches.push_back(std::move(batch));
  }
  return batches;
}

std::shared_ptr<Payload> ResultBatcher::MakeBatch(const Plan& plan,
                                                  std::span<const RowChange> changes, Op arrival) {
  auto batch = std::make_shared<Payload>();
  const int64_t time_micros = WallMicros();
  batch->changed_at = time_micros;
  std::vector<Event> events;
  events.reserve(changes.size());
  for (const RowChange& change : changes) {
    Event event{
        .id = next_id_++, .time_micros = time_micros, .table_id = plan.root().source->table().id};
    Op op = arrival;
    if (change.after != nullptr) event.after.text = change.after->text;
    if (change.before != nullptr) {
      event.before.text = change.before->text;
      event.type = change.after != nullptr ? Event::Type::kUpdate : Event::Type::kDelete;
      op = change.after != nullptr ? Op::kUpdate : Op::kLeave;
    }
    batch->items.push_back({static_cast<uint32_t>(events.size()), op});
    events.push_back(event);
  }
  if (plan.is_ordered()) {
    auto places = std::make_unique<std::vector<uint32_t>>();
    places->reserve(changes.size());
    for (const RowChange& change : changes) places->push_back(change.index);
    batch->places = std::move(places);
  }
  batch->page = parser_.Parse(std::move(events));
  batch->shape = plan.output;
  return batch;
}

}  // namespace pgrt::internal
