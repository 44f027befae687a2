#ifndef PGRT_PG_RESULT_H_
#define PGRT_PG_RESULT_H_

#include <libpq-fe.h>

#include <charconv>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace pgrt::internal {

// A bigint in binary format, or a smaller integer that is not negative.
inline int64_t BigEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return static_cast<int64_t>(value);
}

// Owns one libpq result, or none, which has no rows. Immutable, so threads may share it.
class Result {
 public:
  Result() = default;
  explicit Result(PGresult* result) : result_(result) {}

  const PGresult* get() const { return result_.get(); }
  int rows() const { return PQntuples(get()); }
  bool IsNull(int row, int column) const { return PQgetisnull(get(), row, column) != 0; }

  // Valid while this result lives. SQL NULL reads as empty.
  std::string_view Text(int row, int column) const {
    return {PQgetvalue(get(), row, column), static_cast<size_t>(PQgetlength(get(), row, column))};
  }

  // Of a result in text format. SQL NULL reads as zero.
  int64_t Integer(int row, int column) const {
    const std::string_view text = Text(row, column);
    int64_t value = 0;
    std::from_chars(text.data(), text.data() + text.size(), value);
    return value;
  }

  // Of a result in binary format.
  int64_t BinaryInteger(int row, int column) const { return BigEndian(Text(row, column)); }

 private:
  struct Clear {
    void operator()(PGresult* result) const { PQclear(result); }
  };
  std::unique_ptr<PGresult, Clear> result_;
};

using Results = std::vector<Result>;

}  // namespace pgrt::internal

#endif  // PGRT_PG_RESULT_H_
