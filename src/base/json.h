#ifndef PGRT_BASE_JSON_H_
#define PGRT_BASE_JSON_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/text.h"

namespace pgrt::internal {

// A parsed JSON document whose numbers stay text, so that none is rounded. For specs and catalog
// answers; row images are sliced instead. A plain value type.
struct Json {
  enum class Type : uint8_t { kNull, kBool, kNumber, kString, kArray, kObject };

  static constexpr int kMaxDepth = 100;

  // Refuses duplicate keys, U+0000, which Postgres cannot store, and nesting past `kMaxDepth`.
  static absl::StatusOr<Json> Parse(std::string_view text);

  bool is(Type wanted) const { return type == wanted; }
  bool is_true() const { return type == Type::kBool && text == "true"; }
  // Zero unless it is, or holds, an integer.
  int64_t integer() const;
  // The texts of an array's items.
  std::vector<std::string> strings() const;
  // Null if there is no such member.
  const Json& operator[](std::string_view name) const;

  std::string Dump() const;

  Type type = Type::kNull;
  // A string's value, or a number's or boolean's token.
  std::string text = {};
  // Its name, if it is a member of an object.
  std::string key = {};
  // An array's items or an object's members.
  std::vector<Json> items = {};
};

bool IsJsonNumber(std::string_view text);

// Whether Postgres can take it as text: UTF-8 without NUL.
bool IsStorableText(std::string_view text);

// Appends a JSON string. Bytes that are not UTF-8 become U+FFFD.
void AppendJsonString(std::string& out, std::string_view text);
std::string JsonString(std::string_view text);

template <typename Strings>
std::string JsonStrings(const Strings& strings) {
  return Cat("[", Join(strings, ",", JsonString), "]");
}

// The object that has a string for each pair of a name and a text.
template <typename Map>
std::string JsonStringMap(const Map& map) {
  const auto member = [](const auto& pair) {
    return Cat(JsonString(pair.first), ":", JsonString(pair.second));
  };
  return Cat("{", Join(map, ",", member), "}");
}

// Builds the text of a JSON object, member by member.
class JsonObject {
 public:
  // `json` must be valid JSON.
  JsonObject& Raw(std::string_view name, std::string_view json);
  JsonObject& String(std::string_view name, std::string_view text);
  JsonObject& Integer(std::string_view name, int64_t number);
  JsonObject& Bool(std::string_view name, bool value);
  // Leaves the builder empty.
  std::string Finish();

 private:
  void Begin(std::string_view name);

  std::string text_;
};

}  // namespace pgrt::internal

#endif  // PGRT_BASE_JSON_H_
