#ifndef PGRT_BENCH_HARNESS_GNUPLOT_H_
#define PGRT_BENCH_HARNESS_GNUPLOT_H_

#include <string>

#include "harness/report.h"

namespace bench {

// A gnuplot script, data included, that draws each of the report's plots as an SVG file in the
// current folder. Marks are medians, and whiskers run from the lowest sample to the highest.
std::string ToGnuplot(const Report& report);

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_GNUPLOT_H_
