#ifndef PGRT_TESTS_SUPPORT_JSON_H_
#define PGRT_TESTS_SUPPORT_JSON_H_

#include <map>
#include <string>

#include "support/check.h"

// Takes JSON text apart one level at a time. Values stay text, so numbers stay exact.

namespace pgrt::test {

std::map<std::string, std::string> JsonMembers(const std::string& object);
Strings JsonKeys(const std::string& object);  // Sorted.
Strings JsonElements(const std::string& array);
// The text that a JSON string stands for.
std::string JsonUnquote(const std::string& string);
// Without white space between tokens.
std::string JsonMinify(const std::string& json);

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_JSON_H_
