#ifndef PGRT_BASE_TEXT_H_
#define PGRT_BASE_TEXT_H_

#include <concepts>
#include <string>
#include <string_view>

#include "absl/strings/string_view.h"

namespace pgrt::internal {

// Older Abseil releases have their own string_view, which does not convert to or from std's.
inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view ToStd(absl::string_view text) { return {text.data(), text.size()}; }

inline void AppendOne(std::string& out, std::string_view text) { out.append(text); }
template <std::integral Integer>
void AppendOne(std::string& out, Integer number) {
  out.append(std::to_string(number));
}

// Like absl::StrAppend and absl::StrCat, for std::string_view.
template <typename... Parts>
void Append(std::string& out, const Parts&... parts) {
  (AppendOne(out, parts), ...);
}
template <typename... Parts>
std::string Cat(const Parts&... parts) {
  std::string out;
  Append(out, parts...);
  return out;
}

// Joins `format(item)` for each item.
template <typename Items, typename Format>
std::string Join(const Items& items, std::string_view separator, Format format) {
  std::string out;
  std::string_view next;
  for (const auto& item : items) {
    Append(out, next, format(item));
    next = separator;
  }
  return out;
}
template <typename Items>
std::string Join(const Items& items, std::string_view separator) {
  return Join(items, separator, [](const auto& item) { return item; });
}

}  // namespace pgrt::internal

#endif  // PGRT_BASE_TEXT_H_
