#ifndef PGRT_QUERY_VERDICTS_H_
#define PGRT_QUERY_VERDICTS_H_

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "log/page.h"
#include "query/source.h"

namespace pgrt::internal {

// Remembers which rows of a source one identity sees, by the columns that its policies read. The
// source's verdicts must last. A plain value type.
class Verdicts {
 public:
  // Equal for rows that get the same verdict. Nothing if the image lacks a column.
  static std::optional<std::string> CaseOf(const Source& source, const Image& image) {
    std::string values;
    if (!AppendCase(*source.policy_columns, image, values)) return std::nullopt;
    return values;
  }

  std::optional<bool> IsVisible(const std::string& its_case) const {
    const auto found = visible_.find(its_case);
    return found == visible_.end() ? std::nullopt : std::optional(found->second);
  }

  void Remember(std::string its_case, bool visible) {
    if (its_case.size() > kLongestCase) return;
    if (visible_.size() >= kMostCases && !visible_.contains(its_case)) Forget();
    visible_[std::move(its_case)] = visible;
  }

  void Forget() { visible_ = {}; }

 private:
  static constexpr size_t kMostCases = 256;
  static constexpr size_t kLongestCase = 200;

  absl::flat_hash_map<std::string, bool> visible_;
};

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_VERDICTS_H_
