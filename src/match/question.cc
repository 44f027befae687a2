#include "match/question.h"

#include "absl/hash/hash.h"

namespace pgrt::internal {
namespace {

Transaction Judging(const Identity& identity, Millis timeout, Statement statement) {
  statement.binary_result = true;
  Transaction transaction = Transaction::Read({ActAs(identity, timeout)});
  transaction.statements.push_back(std::move(statement));
  transaction.patience = timeout;
  return transaction;
}

std::string ImagesJson(std::span<const std::string_view> images) {
  return Cat("[", Join(images, ","), "]");
}

}  // namespace

Transaction Question::Ask(size_t first_party, size_t party_count, Millis timeout,
                          size_t max_rows) const {
  std::string paired_images = "{";
  std::string paired_parties = "{";
  for (const Pair& pair : pairs) {
    if (pair.second < first_party || pair.second >= first_party + party_count) continue;
    const std::string_view separator = paired_images.size() == 1 ? "" : ",";
    Append(paired_images, separator, pair.first + 1);
    Append(paired_parties, separator, pair.second - first_party + 1);
  }
  const auto asked = std::span(parties).subspan(first_party, party_count);
  return Judging(*identity, timeout,
                 {max_rows == 0 ? query->sql : Cat(query->sql, " LIMIT ", max_rows),
                  {ImagesJson(images),
                   Param::TextArray(std::vector<std::string_view>(asked.begin(), asked.end())),
                   paired_images + "}", paired_parties + "}"}});
}

Transaction Question::Parse(size_t first_image, size_t image_count, Millis timeout) const {
  return Judging(
      *identity, timeout,
      {query->parse_sql, {ImagesJson(std::span(images).subspan(first_image, image_count))}});
}

uint64_t Question::Fingerprint(std::string_view image) const {
  return absl::HashOf(query->parse_sql, ToAbsl(image));
}

Transaction DryRun(const Query& query, const Identity& identity, Millis timeout) {
  return Judging(identity, timeout, {query.sql, {"[]", "{}", "{}", "{}"}});
}

}  // namespace pgrt::internal
