#include "base/json.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "simdjson.h"

namespace pgrt::internal {
namespace {

absl::Status Malformed(simdjson::error_code error) {
  return error ? Invalid("malformed JSON: ", simdjson::error_message(error)) : absl::OkStatus();
}

absl::Status StoreString(std::string_view text, std::string& out) {
  if (text.find('\0') != std::string_view::npos) {
    return Invalid("JSON text holds \\u0000, which Postgres cannot store");
  }
  out = text;
  return absl::OkStatus();
}

// On-Demand does not check a scalar until it is converted, and converting would round it.
absl::Status ReadScalarToken(std::string_view token, Json& out) {
  token = ToStd(absl::StripTrailingAsciiWhitespace(ToAbsl(token)));
  if (token == "null") return absl::OkStatus();
  const bool boolean = token == "true" || token == "false";
  if (!boolean && !IsJsonNumber(token)) {
    return Invalid("malformed JSON: ", JsonString(token.substr(0, 40)), " is not a value");
  }
  out.type = boolean ? Json::Type::kBool : Json::Type::kNumber;
  out.text = token;
  return absl::OkStatus();
}

absl::Status RefuseDuplicateKeys(const Json& object) {
  std::vector<std::string_view> keys;
  keys.reserve(object.items.size());
  for (const Json& member : object.items) keys.emplace_back(member.key);
  std::sort(keys.begin(), keys.end());
  const auto twin = std::adjacent_find(keys.begin(), keys.end());
  if (twin == keys.end()) return absl::OkStatus();
  return Invalid("JSON object has the key ", JsonString(*twin), " twice");
}

absl::Status ReadJsonValue(simdjson::ondemand::value value, int depth, Json& out) {
  if (depth > Json::kMaxDepth) {
    return Invalid("JSON nesting is deeper than the limit of ", Json::kMaxDepth);
  }
  const std::string_view token = value.raw_json_token();
  switch (token.empty() ? '\0' : token.front()) {
    case '"': {
      std::string_view text;
      PGRT_RETURN_IF_ERROR(Malformed(value.get_string().get(text)));
      out.type = Json::Type::kString;
      return StoreString(text, out.text);
    }
    case '[': {
      simdjson::ondemand::array array;
      PGRT_RETURN_IF_ERROR(Malformed(value.get_array().get(array)));
      out.type = Json::Type::kArray;
      for (auto element : array) {
        PGRT_RETURN_IF_ERROR(Malformed(element.error()));
        PGRT_RETURN_IF_ERROR(
            ReadJsonValue(element.value_unsafe(), depth + 1, out.items.emplace_back()));
      }
      return absl::OkStatus();
    }
    case '{': {
      simdjson::ondemand::object object;
      PGRT_RETURN_IF_ERROR(Malformed(value.get_object().get(object)));
      out.type = Json::Type::kObject;
      for (auto field : object) {
        std::string_view key;
        PGRT_RETURN_IF_ERROR(Malformed(field.unescaped_key().get(key)));
        Json& member = out.items.emplace_back();
        PGRT_RETURN_IF_ERROR(StoreString(key, member.key));
        PGRT_RETURN_IF_ERROR(ReadJsonValue(field.value_unsafe().value(), depth + 1, member));
      }
      return RefuseDuplicateKeys(out);
    }
    default:
      return ReadScalarToken(token, out);
  }
}

// The length of the UTF-8 character at the start of `text`, or zero if there is none.
size_t CharacterLength(std::string_view text) {
  for (size_t length = 1; length <= std::min<size_t>(4, text.size()); ++length) {
    if (simdjson::validate_utf8(text.substr(0, length))) return length;
  }
  return 0;
}

}  // namespace

absl::StatusOr<Json> Json::Parse(std::string_view text) {
  // As the only item of an array, a scalar needs no case of its own and trailing text shows.
  std::string wrapped = Cat("[", text, "]");
  const size_t size = wrapped.size();
  wrapped.resize(size + simdjson::SIMDJSON_PADDING);
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document;
  simdjson::ondemand::value root;
  PGRT_RETURN_IF_ERROR(
      Malformed(parser.iterate(wrapped.data(), size, wrapped.size()).get(document)));
  PGRT_RETURN_IF_ERROR(Malformed(document.get_value().get(root)));
  Json array;
  PGRT_RETURN_IF_ERROR(ReadJsonValue(root, 0, array));
  if (array.items.size() != 1 || !document.current_location().error()) {
    return Invalid("malformed JSON: expected exactly one value");
  }
  return std::move(array.items.front());
}

int64_t Json::integer() const {
  int64_t value = 0;
  return absl::SimpleAtoi(text, &value) ? value : 0;
}

std::vector<std::string> Json::strings() const {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const Json& item : items) texts.push_back(item.text);
  return texts;
}

const Json& Json::operator[](std::string_view name) const {
  static const Json* const kAbsent = new Json();
  for (const Json& member : items) {
    if (member.key == name) return member;
  }
  return *kAbsent;
}

std::string Json::Dump() const {
  switch (type) {
    case Type::kNull:
      return "null";
    case Type::kString:
      return JsonString(text);
    case Type::kArray:
      return Cat("[", Join(items, ",", [](const Json& item) { return item.Dump(); }), "]");
    case Type::kObject: {
      JsonObject object;
      for (const Json& member : items) object.Raw(member.key, member.Dump());
      return object.Finish();
    }
    default:
      return text;
  }
}

bool IsJsonNumber(std::string_view text) {
  const auto skip = [&](std::string_view characters) {
    const bool found = !text.empty() && characters.find(text.front()) != std::string_view::npos;
    if (found) text.remove_prefix(1);
    return found;
  };
  const auto digits = [&] {
    const size_t before = text.size();
    while (skip("0123456789")) {
    }
    return text.size() < before;
  };
  skip("-");
  if (!skip("0") && !digits()) return false;
  if (skip(".") && !digits()) return false;
  if (skip("eE")) {
    skip("+-");
    if (!digits()) return false;
  }
  return text.empty();
}

bool IsStorableText(std::string_view text) {
  return text.empty() || (text.find('\0') == std::string_view::npos &&
                          simdjson::validate_utf8(text.data(), text.size()));
}

void AppendJsonString(std::string& out, std::string_view text) {
  static constexpr std::string_view kHex = "0123456789abcdef";
  out += '"';
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text.front());
    size_t length = 1;
    if (byte == '"' || byte == '\\') {
      out += '\\';
      out += text.front();
    } else if (byte < 0x20) {
      out += "\\u00";
      out += kHex[byte >> 4];
      out += kHex[byte & 15];
    } else if (byte < 0x80) {
      out += text.front();
    } else {
      length = CharacterLength(text);
      out += length > 0 ? text.substr(0, length) : "\xEF\xBF\xBD";
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  out += '"';
}

std::string JsonString(std::string_view text) {
  std::string out;
  AppendJsonString(out, text);
  return out;
}

void JsonObject::Begin(std::string_view name) {
  text_ += text_.empty() ? '{' : ',';
  AppendJsonString(text_, name);
  text_ += ':';
}

JsonObject& JsonObject::Raw(std::string_view name, std::string_view json) {
  Begin(name);
  text_ += json;
  return *this;
}

JsonObject& JsonObject::String(std::string_view name, std::string_view text) {
  Begin(name);
  AppendJsonString(text_, text);
  return *this;
}

JsonObject& JsonObject::Integer(std::string_view name, int64_t number) {
  return Raw(name, std::to_string(number));
}

JsonObject& JsonObject::Bool(std::string_view name, bool value) {
  return Raw(name, value ? "true" : "false");
}

std::string JsonObject::Finish() {
  text_ += text_.empty() ? "{}" : "}";
  return std::exchange(text_, {});
}

}  // namespace pgrt::internal
