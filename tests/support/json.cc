#include "support/json.h"

#include <string_view>

#include "simdjson.h"

namespace pgrt::test {
namespace {

std::string SliceOf(simdjson::ondemand::value value) {
  return JsonMinify(std::string(simdjson::to_json_string(value).value()));
}

}  // namespace

std::map<std::string, std::string> JsonMembers(const std::string& object) {
  const simdjson::padded_string padded(object);
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document = parser.iterate(padded);
  std::map<std::string, std::string> members;
  for (auto field : document.get_object()) {
    const std::string name(field.unescaped_key().value());
    members[name] = SliceOf(field.value());
  }
  return members;
}

Strings JsonKeys(const std::string& object) {
  Strings keys;
  for (const auto& member : JsonMembers(object)) keys.push_back(member.first);
  return keys;
}

Strings JsonElements(const std::string& array) {
  const simdjson::padded_string padded(array);
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document = parser.iterate(padded);
  Strings elements;
  for (auto element : document.get_array()) elements.push_back(SliceOf(element.value()));
  return elements;
}

std::string JsonUnquote(const std::string& string) {
  simdjson::dom::parser parser;
  return std::string(parser.parse(string).get_string().value());
}

std::string JsonMinify(const std::string& json) {
  std::string minified(json.size() + simdjson::SIMDJSON_PADDING, '\0');
  size_t size = 0;
  if (simdjson::minify(json.data(), json.size(), minified.data(), size) != simdjson::SUCCESS) {
    Fail("not JSON: " + json);
  }
  minified.resize(size);
  return minified;
}

}  // namespace pgrt::test
