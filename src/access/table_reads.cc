#include "access/table_reads.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/strings/numbers.h"

namespace pgrt::internal {
namespace {

uint64_t HashConcern(size_t read, size_t concern, std::string_view value) {
  return absl::HashOf(read, concern, ToAbsl(value));
}

size_t NumberIn(const Image& row, std::string_view member) {
  size_t number = 0;
  return absl::SimpleAtoi(ToAbsl(row.Find(member)), &number) ? number : 0;
}

}  // namespace

std::string ConcernsSql(std::span<const TableRead> reads) {
  std::vector<std::string> selects;
  for (size_t read = 0; read < reads.size(); ++read) {
    for (size_t concern = 0; concern < reads[read].concerns.size(); ++concern) {
      selects.push_back(Cat(R"(SELECT pg_catalog.concat('{"read":)", read, R"(,"concern":)",
                            concern, R"(,"value":', v, '}') FROM ()",
                            reads[read].concerns[concern].sql, "\n) c(v) WHERE v IS NOT NULL"));
    }
  }
  return selects.empty() ? "" : Cat("SELECT 1, ARRAY(", Join(selects, " UNION ALL "), ")");
}

uint64_t HashSelectedConcern(const Image& row) {
  return HashConcern(NumberIn(row, "read"), NumberIn(row, "concern"), row.Find("value"));
}

std::optional<std::vector<uint64_t>> HashChangedConcerns(std::span<const TableRead> reads,
                                                         size_t read,
                                                         std::span<const Event> events) {
  const std::vector<TableRead::Concern>& concerns = reads[read].concerns;
  if (concerns.empty()) return std::nullopt;
  std::vector<uint64_t> hashes;
  for (const Event& event : events) {
    if (!event.has_row()) return std::nullopt;
    for (const Image* image : {&event.before, &event.after}) {
      for (size_t concern = 0; image->present() && concern < concerns.size(); ++concern) {
        const std::string_view value = image->Find(concerns[concern].column);
        if (value.empty()) return std::nullopt;
        hashes.push_back(HashConcern(read, concern, value));
      }
    }
  }
  std::sort(hashes.begin(), hashes.end());
  hashes.erase(std::unique(hashes.begin(), hashes.end()), hashes.end());
  return hashes;
}

bool AppendCase(std::span<const std::string> columns, const Image& image, std::string& text) {
  for (const std::string& column : columns) {
    const std::string_view value = image.FindExact(column);
    if (value.empty()) return false;
    text.append(value).push_back(',');
  }
  return true;
}

}  // namespace pgrt::internal
