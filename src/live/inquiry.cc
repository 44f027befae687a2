#include "live/inquiry.h"

#include <algorithm>
#include <map>

#include "absl/hash/hash.h"
#include "base/inbox.h"

namespace pgrt::internal {
namespace {

// Fewer are not worth another connection.
constexpr size_t kRequestsForOneJob = 32;

struct InquiryPart {
  std::shared_ptr<Selection> selection = std::make_shared<Selection>();
  // Of each of its requests, in the whole.
  std::vector<size_t> places = {};
};

struct PartAnswer {
  const InquiryPart* part;
  absl::StatusOr<Selection::Outcome> outcome;
};

}  // namespace

size_t Inquiry::Add(const LiveQuery& query, const std::string& sql, std::string request) {
  requests_.push_back({&query, &sql, std::move(request)});
  answers_.emplace_back();
  return requests_.size() - 1;
}

void Inquiry::Run(Pool& pool, size_t most_jobs, const Selection::Terms& terms,
                  Clock::time_point deadline) {
  const size_t jobs = std::clamp<size_t>(requests_.size() / kRequestsForOneJob, 1, most_jobs);
  std::map<std::pair<SettingNames, size_t>, InquiryPart> parts;
  for (size_t place = 0; place < requests_.size(); ++place) {
    Request& request = requests_[place];
    const ViewerRef& viewer = request.query->viewer;
    InquiryPart& part =
        parts[{viewer->identity.setting_names(), absl::HashOf(viewer.get()) % jobs}];
    part.selection->Add(request.query->plan, *request.sql, viewer, std::move(request.text));
    part.places.push_back(place);
  }

  // A job that is late may outlive this call.
  const auto inbox = std::make_shared<Inbox<PartAnswer>>();
  for (const auto& entry : parts) {
    const InquiryPart* const part = &entry.second;
    Pool::Terms turn = {.owner = reinterpret_cast<uintptr_t>(&pool), .settings = entry.first.first};
    pool.Submit({std::move(turn),
                 [inbox, part, selection = part->selection, terms](Session& session) {
                   if (!inbox->closed())
                     inbox->Post({part, selection->Run(session.connection(), terms)});
                 },
                 [inbox, part](const absl::Status& cause) { inbox->Post({part, cause}); }});
  }
  for (size_t left = parts.size(); left > 0 && Clock::now() < deadline;) {
    for (PartAnswer& answer : inbox->Take(deadline)) {
      --left;
      if (!answer.outcome.ok()) continue;
      pages_.push_back(answer.outcome->page);
      for (size_t i = 0; i < answer.part->places.size(); ++i) {
        answers_[answer.part->places[i]] = std::move(answer.outcome->requests[i]);
      }
    }
  }
  inbox->Close();
}

}  // namespace pgrt::internal
