#ifndef PGRT_DEVICE_PAGE_PUMP_H_
#define PGRT_DEVICE_PAGE_PUMP_H_

#include <set>

#include "device/context.h"
#include "device/lane.h"
#include "device/registrar.h"
#include "device/sidelines.h"
#include "device/trial.h"
#include "log/reader.h"
#include "match/catalog.h"
#include "match/matcher.h"

namespace pgrt::internal {

// Takes a page that was read for a lane through matching and authorization to the streams, and
// moves the lane past it. Whoever cannot have the page now leaves the lane before that. For the
// worker alone.
class PagePump {
 public:
  PagePump(const Context& context, Connection& connection, Sidelines& sidelines,
           Registrar& registrar, Trials& trials)
      : context_(context),
        sidelines_(sidelines),
        registrar_(registrar),
        trials_(trials),
        catalog_(connection),
        matcher_(connection, context.condition_timeout(), context.monitor()) {}

  // After an error nothing has been delivered, and the lane has not moved.
  absl::Status Pump(Lane& lane, const ReadReply& reply);

 private:
  // The tables whose shapes are to be held against the catalogs before this page is matched.
  std::set<int32_t> TablesToReview(const Lane& lane, const Page& page) const;
  absl::Status Review(Lane& lane, const Page& page);
  void ReviewShape(Lane& lane, const Shape& shape, const Catalog::Entry& entry);
  // Returns those whose streams refused their batches.
  static std::vector<Subscriber*> Distribute(const Lane& lane, const ReadReply& reply,
                                             const PositionRef& end, const Matches& matches);
  void SendToTrial(std::vector<FailedQuestion> failed);
  void AdjustPageRows(Lane& lane, const ReadReply& reply, size_t matched) const;
  static void EndDoomed(Lane& lane);

  const Context& context_;
  Sidelines& sidelines_;
  Registrar& registrar_;
  Trials& trials_;
  Catalog catalog_;
  Matcher matcher_;
};

}  // namespace pgrt::internal

#endif  // PGRT_DEVICE_PAGE_PUMP_H_
