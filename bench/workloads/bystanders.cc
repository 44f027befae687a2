// The latency of subscribers who have no part in a disturbance.

#include <algorithm>
#include <exception>
#include <list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "disturbances/disturbances.h"
#include "harness/bystander.h"
#include "workloads/workloads.h"

namespace bench {
namespace {

constexpr double kBystanderGoalMs = 100;
// A disturbance that is over sooner is watched until so many rows have been written.
constexpr int64_t kFewestSamples = 5;

// Runs bystanders through a calm second and then the disturbance.
class WatchedScene final : public Scene {
 public:
  // Adds the figures to `report`, and those that have a goal to `judged`.
  WatchedScene(const Settings& settings, std::string name, Report& report,
               std::vector<Metric>& judged)
      : Scene(settings), name_(std::move(name)), report_(report), judged_(judged) {
    CreateTable("elsewhere");
    plans_[Neighbour::kOtherTable] = {{.table = "elsewhere"},
                                      "INSERT INTO elsewhere VALUES ($1, 2, 0, 'hello')"};
  }

  void SetBystander(Neighbour neighbour, const BystanderPlan& plan) override {
    plans_[neighbour] = plan;
  }

  void NoteSmallLoad(double milliseconds) override {
    AddJudged({name_ + ", one-row load", "ms"}, milliseconds);
  }

  void Measure(absl::FunctionRef<void()> disturb) override {
    std::list<Watch> watches;
    for (const auto& [neighbour, plan] : plans_) watches.emplace_back(*this, neighbour, plan);
    // The first row pays for cold caches.
    for (Watch& watch : watches) watch.bystander.AwaitReceived(1);
    for (Watch& watch : watches) watch.calm_first = watch.bystander.written();
    Hold(1000);
    for (Watch& watch : watches) {
      watch.bystander.AwaitWritten(watch.calm_first + kFewestSamples);
      watch.calm_end = watch.bystander.written();
    }
    // Or the disturbance would hold up the last calm rows.
    for (Watch& watch : watches) watch.bystander.AwaitReceived(watch.calm_end);

    // What the bystanders saw is worth reporting whatever fails.
    std::exception_ptr failure;
    const auto attempt = [&failure](absl::FunctionRef<void()> step) {
      try {
        step();
      } catch (const std::exception&) {
        if (!failure) failure = std::current_exception();
      }
    };
    for (Watch& watch : watches) watch.first = watch.bystander.written();
    attempt(disturb);
    for (Watch& watch : watches) {
      watch.bystander.AwaitWritten(watch.first + kFewestSamples);
      watch.end = watch.bystander.written();
    }
    for (Watch& watch : watches) {
      attempt([&watch] { watch.bystander.Stop(); });
      AddLatencies(watch);
    }
    if (failure) std::rethrow_exception(failure);
  }

 private:
  // A bystander, and which of its rows were written in calm and during the disturbance.
  struct Watch {
    Watch(Scene& scene, Neighbour neighbour, const BystanderPlan& plan)
        : who(neighbour == Neighbour::kOtherTable ? "other table" : "other tenant"),
          bystander(scene.device(), scene.database(), plan, scene.settings().patience) {}

    const char* who;
    Bystander bystander;
    int64_t calm_first = 0;
    int64_t calm_end = 0;
    int64_t first = 0;
    int64_t end = 0;
  };

  void AddLatencies(const Watch& watch) {
    const std::vector<double> calm = watch.bystander.LatenciesMs(watch.calm_first, watch.calm_end);
    const std::vector<double> disturbed = watch.bystander.LatenciesMs(watch.first, watch.end);
    if (calm.empty() || disturbed.empty()) return;
    for (const auto& [figure, share] : {std::pair{"p50", 0.5}, {"p99", 0.99}, {"max", 1.0}}) {
      const Metric metric{absl::StrCat(name_, ", ", watch.who, ", ", figure), "ms"};
      if (share == 0.99) {
        AddJudged(metric, Quantile(disturbed, share));
      } else {
        report_.Add(metric, Side::kLibpgrt, Quantile(disturbed, share));
      }
      report_.Add(metric, Side::kUndisturbed, Quantile(calm, share));
    }
  }

  void AddJudged(const Metric& metric, double sample) {
    if (std::find(judged_.begin(), judged_.end(), metric) == judged_.end()) {
      judged_.push_back(metric);
    }
    report_.Add(metric, Side::kLibpgrt, sample);
  }

  std::string name_;
  Report& report_;
  std::vector<Metric>& judged_;
  std::map<Neighbour, BystanderPlan> plans_;
};

}  // namespace

void Bystanders(const Settings& settings, Report& report) {
  std::vector<Metric> judged;
  for (const Disturbance& disturbance : ChosenDisturbances(settings)) {
    RepeatDisturbance(disturbance, settings, report, [&] {
      WatchedScene scene(settings, disturbance.name, report, judged);
      disturbance.play(scene, settings.Scaled(disturbance.size));
    });
  }
  for (const Metric& metric : judged) {
    report.Judge(metric.name + ", ms", report.Median(metric), Bound::kAtMost, kBystanderGoalMs);
  }
  report.AddPlot({"bystander", "From commit to callback, beside each disturbance", judged});
}

}  // namespace bench
