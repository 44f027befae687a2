#include "spec_input.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace pgrt::cli {
namespace {

// Files that were joined have a byte order mark on any line.
std::string TrimSpec(absl::string_view text) {
  return std::string(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xef\xbb\xbf")));
}

absl::StatusOr<SubscriptionSpec> ParseSpecText(const std::string& text) {
  // No table name starts with either.
  if (!text.starts_with('{') && !text.starts_with('[')) return SubscriptionSpec{.table = text};
  if (text.starts_with('[') || !text.ends_with('}')) {
    return absl::InvalidArgumentError(
        "malformed JSON spec: write one whole object, {...}, on each line or in each argument");
  }
  return SubscriptionSpec::FromJson(text);
}

absl::StatusOr<std::string> ReadTextFile(const std::string& path) {
  const auto failure = [&](const std::string& cause) {
    return absl::InvalidArgumentError(absl::StrCat("cannot read specs from ", path, ": ", cause));
  };
  const auto close = [](std::FILE* file) {
    if (file != stdin) static_cast<void>(std::fclose(file));
  };
  const std::unique_ptr<std::FILE, decltype(close)> file(
      path == "-" ? stdin : std::fopen(path.c_str(), "r"), close);
  if (file == nullptr) return failure(std::generic_category().message(errno));

  std::string text;
  std::array<char, 1 << 16> buffer;
  while (std::feof(file.get()) == 0) {
    const std::string_view chunk(buffer.data(),
                                 std::fread(buffer.data(), 1, buffer.size(), file.get()));
    if (std::ferror(file.get()) != 0) return failure(std::generic_category().message(errno));
    if (chunk.find('\0') != std::string_view::npos) {
      return failure("it holds NUL bytes, as UTF-16 does; save it as UTF-8");
    }
    text += chunk;
  }
  return text;
}

}  // namespace

absl::StatusOr<std::vector<SpecInput>> ReadSpecs(const std::vector<std::string>& arguments,
                                                 const std::string& file) {
  std::vector<SpecInput> specs;
  specs.reserve(arguments.size());
  for (const std::string& argument : arguments) {
    specs.push_back({absl::StrCat("spec ", specs.size() + 1), ParseSpecText(TrimSpec(argument))});
  }
  if (file.empty()) return specs;

  auto text = ReadTextFile(file);
  if (!text.ok()) return text.status();
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &*text);
  size_t line_number = 0;
  for (const absl::string_view line : absl::StrSplit(*text, '\n')) {
    ++line_number;
    if (const std::string spec = TrimSpec(line); !spec.empty()) {
      specs.push_back({absl::StrCat(file, ":", line_number), ParseSpecText(spec)});
    }
  }
  return specs;
}

}  // namespace pgrt::cli
