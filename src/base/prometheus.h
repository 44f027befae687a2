#ifndef PGRT_BASE_PROMETHEUS_H_
#define PGRT_BASE_PROMETHEUS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace pgrt::internal {

// One label of a sample, for any UTF-8 `value`. Several are joined by commas.
inline std::string PrometheusLabel(std::string_view name, std::string_view value) {
  return Cat(name, "=\"",
             absl::StrReplaceAll(ToAbsl(value), {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}),
             "\"");
}

// Builds Prometheus's text format, metric by metric. For one thread at a time.
class PrometheusText {
 public:
  // Starts a metric, to which the next samples belong. As is the convention, its name ends in
  // `_total` if it is a counter, and in `_seconds` if it is a time.
  PrometheusText& Metric(std::string_view name, std::string_view help) {
    name_ = Cat("pgrt_", name);
    Append(text_, "# HELP ", name_, " ", help, "\n# TYPE ", name_,
           name.ends_with("_total") ? " counter\n" : " gauge\n");
    return *this;
  }

  // A time is given in milliseconds, and is not negative.
  void Sample(int64_t value, std::string_view labels = {}) {
    Append(text_, name_, labels.empty() ? "" : Cat("{", labels, "}"), " ",
           name_.ends_with("_seconds")
               ? absl::StrCat(value / 1000, ".", absl::Dec(value % 1000, absl::kZeroPad3))
               : Cat(value),
           "\n");
  }

  std::string Finish() { return std::move(text_); }

 private:
  std::string name_;
  std::string text_;
};

}  // namespace pgrt::internal

#endif  // PGRT_BASE_PROMETHEUS_H_
