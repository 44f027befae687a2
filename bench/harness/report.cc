#include "harness/report.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "harness/meters.h"

namespace bench {
namespace {

std::optional<double> Quotient(std::optional<double> dividend, std::optional<double> divisor) {
  if (!dividend || !divisor || *divisor <= 0) return std::nullopt;
  return *dividend / *divisor;
}

}  // namespace

double Figure::Median() const { return Quantile(samples, 0.5); }
double Figure::Min() const { return Quantile(samples, 0); }
double Figure::Max() const { return Quantile(samples, 1); }

void Report::Add(const Metric& metric, Side side, double sample) {
  auto place = figures_.end();
  for (auto figure = figures_.begin(); figure != figures_.end(); ++figure) {
    if (figure->metric != metric) continue;
    if (figure->side == side) {
      figure->samples.push_back(sample);
      return;
    }
    place = figure + 1;
  }
  figures_.insert(place, {metric, side, {sample}});
}

void Report::AddPlot(Plot plot) {
  const auto shown = [&plot](const Figure& figure) {
    return std::find(plot.metrics.begin(), plot.metrics.end(), figure.metric) != plot.metrics.end();
  };
  if (std::any_of(figures_.begin(), figures_.end(), shown)) plots_.push_back(std::move(plot));
}

void Report::Judge(const std::string& name, std::optional<double> value, Bound bound,
                   double limit) {
  if (value) targets_.push_back({name, *value, bound, limit});
}

const Figure* Report::Find(const Metric& metric, Side side) const {
  for (const Figure& figure : figures_) {
    if (figure.metric == metric && figure.side == side) return &figure;
  }
  return nullptr;
}

std::optional<double> Report::Median(const Metric& metric, Side side) const {
  const Figure* figure = Find(metric, side);
  if (figure == nullptr) return std::nullopt;
  return figure->Median();
}

std::optional<double> Report::Versus(const Metric& metric, Side side, Side other) const {
  return Quotient(Median(metric, side), Median(metric, other));
}

std::optional<double> Report::Ratio(const Metric& metric, const Metric& other) const {
  return Quotient(Median(metric), Median(other));
}

std::string Readable(double value) {
  if (std::abs(value) < 100) return absl::StrFormat("%.3g", value);
  return Readable(static_cast<int64_t>(std::llround(value)));
}

std::string Readable(int64_t count) {
  std::string digits = std::to_string(std::abs(count));
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return absl::StrCat(count < 0 ? "-" : "", digits);
}

}  // namespace bench
