#include "pg/statement.h"

#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace pgrt::internal {
namespace {

void AppendBigEndian(std::string& out, size_t value) {
  for (int shift = 24; shift >= 0; shift -= 8) out += static_cast<char>(value >> shift);
}

std::vector<std::string_view> ViewsOf(const std::vector<std::string>& texts) {
  return {texts.begin(), texts.end()};
}

}  // namespace

Param Param::TextArray(const std::vector<std::string_view>& texts) {
  constexpr size_t kTextOid = 25;
  Param param;
  param.format = Format::kBinary;
  // Dimensions, whether it has NULLs, element type, length and lower bound.
  for (const size_t field : {size_t{1}, size_t{0}, kTextOid, texts.size(), size_t{1}}) {
    AppendBigEndian(param.bytes, field);
  }
  for (const std::string_view text : texts) {
    AppendBigEndian(param.bytes, text.size());
    param.bytes += text;
  }
  return param;
}

Param Param::TextArray(const std::vector<std::string>& texts) { return TextArray(ViewsOf(texts)); }

std::string QuoteIdentifier(std::string_view name) {
  return Cat("\"", absl::StrReplaceAll(ToAbsl(name), {{"\"", "\"\""}}), "\"");
}

std::string ArrayLiteral(const std::vector<std::string_view>& texts) {
  std::string out = "{";
  for (const std::string_view text : texts) {
    out += out.size() == 1 ? "\"" : ",\"";
    for (const char character : text) {
      if (character == '"' || character == '\\') out += '\\';
      out += character;
    }
    out += '"';
  }
  out += '}';
  return out;
}

std::string ArrayLiteral(const std::vector<std::string>& texts) {
  return ArrayLiteral(ViewsOf(texts));
}

}  // namespace pgrt::internal
