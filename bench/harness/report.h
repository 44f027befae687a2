#ifndef PGRT_BENCH_HARNESS_REPORT_H_
#define PGRT_BENCH_HARNESS_REPORT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/settings.h"

namespace bench {

// Something measured.
struct Metric {
  bool operator==(const Metric&) const = default;

  std::string name;
  std::string unit;
};

// The samples of one metric on one side.
struct Figure {
  double Median() const;
  double Min() const;
  double Max() const;

  Metric metric;
  Side side = Side::kLibpgrt;
  std::vector<double> samples;
};

enum class Bound : uint8_t { kAtLeast, kAtMost };

struct Target {
  bool met() const { return bound == Bound::kAtLeast ? value >= limit : value <= limit; }

  std::string name;
  double value = 0;
  Bound bound = Bound::kAtLeast;
  double limit = 0;
};

// Whether one part of a workload, whose failure does not stop the rest, delivered what was due.
struct Verdict {
  std::string name;
  // Empty if it did.
  std::string failure;
};

// A picture of every side's figures for some metrics of one unit: a bar for each or, given a place
// on the x axis for each metric, a line for each side.
struct Plot {
  std::string file_stem;
  std::string title;
  std::vector<Metric> metrics;
  std::string x_label = {};
  std::vector<double> x = {};
  bool logarithmic = false;
};

// What one workload found.
class Report {
 public:
  void Add(const Metric& metric, Side side, double sample);
  void AddPlot(Plot plot);
  void AddVerdict(const Verdict& verdict) { verdicts_.push_back(verdict); }
  // Does nothing without a value, which means that a side was left out.
  void Judge(const std::string& name, std::optional<double> value, Bound bound, double limit);

  const Figure* Find(const Metric& metric, Side side) const;
  std::optional<double> Median(const Metric& metric, Side side = Side::kLibpgrt) const;
  // The median of `side` over that of `other`.
  std::optional<double> Versus(const Metric& metric, Side side, Side other) const;
  // libpgrt's median of `metric` over that of `other`.
  std::optional<double> Ratio(const Metric& metric, const Metric& other) const;

  // Those of one metric are together.
  const std::vector<Figure>& figures() const { return figures_; }
  const std::vector<Target>& targets() const { return targets_; }
  const std::vector<Verdict>& verdicts() const { return verdicts_; }
  const std::vector<Plot>& plots() const { return plots_; }

 private:
  std::vector<Figure> figures_;
  std::vector<Target> targets_;
  std::vector<Verdict> verdicts_;
  std::vector<Plot> plots_;
};

// For people: three significant digits, or a whole number with its thousands marked.
std::string Readable(double value);
std::string Readable(int64_t count);

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_REPORT_H_
