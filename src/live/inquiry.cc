#include "live/inquiry.h"

#include <algorithm>

#include "absl/hash/hash.h"

namespace pgrt::internal {
namespace {

// Fewer are not worth another connection.
constexpr size_t kRequestsForOneJob = 32;

}  // namespace

size_t Inquiry::Add(const LiveQuery& query, const std::string& sql, std::string request) {
  requests_.push_back({&query, &sql, std::move(request)});
  answers_.emplace_back();
  return requests_.size() - 1;
}

void Inquiry::Send(Pool& pool, size_t most_jobs, const Selection::Terms& terms) {
  const size_t jobs = std::clamp<size_t>(requests_.size() / kRequestsForOneJob, 1, most_jobs);
  for (size_t place = 0; place < requests_.size(); ++place) {
    Request& request = requests_[place];
    const ViewerRef& viewer = request.query->viewer;
    Part& part = parts_[{viewer->identity.setting_names(), absl::HashOf(viewer.get()) % jobs}];
    part.selection->Add(request.query->plan, *request.sql, viewer, std::move(request.text));
    part.places.push_back(place);
  }
  for (const auto& entry : parts_) {
    const Part* const part = &entry.second;
    Pool::Terms turn = {.owner = reinterpret_cast<uintptr_t>(&pool), .settings = entry.first.first};
    pool.Submit(
        {std::move(turn),
         [inbox = inbox_, part, selection = part->selection, terms](Session& session) {
           if (inbox->closed()) return;
           inbox->Post({part, selection->Run(session.connection(), terms)});
         },
         [inbox = inbox_, part](const absl::Status& cause) { inbox->Post({part, cause}); }});
  }
}

void Inquiry::Await(Clock::time_point deadline) {
  for (size_t left = parts_.size(); left > 0;) {
    std::vector<PartAnswer> arrived = inbox_->Take(deadline);
    if (arrived.empty() && Clock::now() >= deadline) break;
    left -= arrived.size();
    for (PartAnswer& answer : arrived) {
      if (!answer.outcome.ok()) continue;
      pages_.push_back(answer.outcome->page);
      for (size_t i = 0; i < answer.part->places.size(); ++i) {
        answers_[answer.part->places[i]] = std::move(answer.outcome->requests[i]);
      }
    }
  }
  inbox_->Close();
}

}  // namespace pgrt::internal
