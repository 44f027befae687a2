#ifndef PGRT_BENCH_HARNESS_COPIES_H_
#define PGRT_BENCH_HARNESS_COPIES_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "harness/settings.h"
#include "pgrt/device.h"

namespace bench {

// Live queries on a stream of their own, numbered from zero, and a client's copy of each result. An
// item that does not fit its copy fails the run. For one thread at a time.
class Copies {
 public:
  // Takes all the memory for `count` results of up to `rows` rows now, so that it can be told from
  // the device's. A copy keeps a hash of each row's values in `columns`.
  Copies(pgrt::Device& device, const Settings& settings, int64_t count, size_t rows,
         std::vector<std::string> columns);

  // Returns once all are ready.
  void Subscribe(const std::function<pgrt::SubscriptionSpec(int64_t number)>& spec_of);
  // `observe` may be empty.
  void ObserveItems(std::function<void(int64_t number, const pgrt::Item&)> observe) {
    observe_ = std::move(observe);
  }

  // Applies what is queued, or arrives within `timeout`.
  void Receive(std::chrono::milliseconds timeout);
  // Returns once every copy has all that committed before the call.
  void CatchUp();
  // `truth` has a line for each row, in order if the query has one: the JSON of those of `columns`
  // that it has, with commas between.
  void Verify(int64_t number, std::string_view truth) const;

  int64_t items() const { return items_; }

 private:
  struct Row {
    size_t key;
    size_t values;
  };
  struct Copy {
    std::vector<Row> rows;
    bool ordered = false;
  };

  void Apply(int64_t number, const pgrt::Item& item);

  pgrt::Device& device_;
  const std::chrono::milliseconds patience_;
  const std::vector<std::string> columns_;
  std::unique_ptr<pgrt::EventStream> stream_;
  std::vector<Copy> copies_;
  std::vector<pgrt::Subscription> subscriptions_;
  int64_t ready_ = 0;
  int64_t items_ = 0;
  std::function<void(int64_t, const pgrt::Item&)> observe_;
};

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_COPIES_H_
