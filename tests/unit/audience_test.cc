#include "schedule/audience.h"

#include "deliver/stream.h"
#include "unit/samples.h"

namespace pgrt::internal {
namespace {

struct AudienceStage {
  AudienceStage() { lane.SetPosition(Before(5)); }
  ~AudienceStage() {
    stream->Shutdown(absl::OkStatus(), absl::CancelledError(), /*discard=*/true);
    for (const MemberRef& member : members) stream->Forget(*member);
    hub->changed.Take();
  }

  Ticket Add(const std::string& condition, const ViewerRef& as, bool isolated = false) {
    members.push_back(Must(stream->Enroll(0, {}, false)));
    stream->SendReady(*members.back(), MakeReady(Before(5), *as->access));
    return audience.Add(*members.back(), SampleFilter({.condition = condition}), as, isolated);
  }
  Cohort* CohortOf(Ticket ticket) { return audience.group(ticket.group).cohort; }

  const std::shared_ptr<Hub> hub = std::make_shared<Hub>();
  const std::shared_ptr<Stream> stream = Must(Stream::Create({}, hub));
  const ViewerRef viewer = SampleViewer();
  std::vector<MemberRef> members;
  Cursor lane{nullptr};
  Audience audience{lane};
};

TEST_CASE_FIXTURE(AudienceStage,
                  "equal filters share a group, and equal shapes of a viewer a cohort") {
  const Ticket first = Add(R"({"a":1})", viewer);
  CHECK(Add(R"({"a":{"_eq":1}})", viewer).group == first.group);
  const Ticket other_value = Add(R"({"a":2})", viewer);
  CHECK(other_value.group != first.group);
  CHECK(CohortOf(other_value) == CohortOf(first));
  CHECK(CohortOf(Add(R"({"b":1})", viewer)) != CohortOf(first));
  CHECK(CohortOf(Add(R"({"a":1})", SampleViewer("other"))) != CohortOf(first));
  CHECK(CohortOf(Add(R"({"a":1})", viewer, /*isolated=*/true)) != CohortOf(first));
  CHECK(audience.shapes.size() == 2);
}

TEST_CASE_FIXTURE(AudienceStage,
                  "a member who leaves keeps its position, and hands its ticket on") {
  const Ticket first = Add("", viewer);
  Add("", viewer);
  lane.SetPosition(Before(8));
  CHECK(audience.Remove(first) == members[1].get());
  lane.SetPosition(Before(9));
  CHECK((*stream->PositionOf(*members[0]) == *Before(8)));
  CHECK((*stream->PositionOf(*members[1]) == *Before(9)));
  CHECK(audience.Remove(first) == nullptr);
  CHECK(audience.needs_sweep());
  audience.Sweep();
  CHECK(audience.shapes.empty());
}

TEST_CASE_FIXTURE(AudienceStage, "a group's number is not used again while a backlog may name it") {
  const Ticket leaver = Add(R"({"a":1})", viewer);
  Add(R"({"a":2})", viewer);
  Cohort& cohort = *CohortOf(leaver);
  cohort.checked = std::make_shared<CheckedBacklog>(
      Backlog::Judges{.shape = cohort.shape.get(), .identity = &viewer->identity});
  cohort.checked->backlog.Add(nullptr, {}, {});
  audience.Remove(leaver);
  audience.FreeEmptiedGroups(cohort);
  CHECK(audience.group(leaver.group).entry.filter == nullptr);
  CHECK(Add(R"({"a":3})", viewer).group != leaver.group);
  cohort.checked->backlog.PopFront();
  audience.FreeEmptiedGroups(cohort);
  CHECK(Add(R"({"a":4})", viewer).group == leaver.group);
}

}  // namespace
}  // namespace pgrt::internal
