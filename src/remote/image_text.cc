#include "remote/image_text.h"

#include "base/json.h"

namespace pgrt::internal {
namespace {

std::string_view SqlOpName(Event::Type type) {
  if (type == Event::Type::kInsert) return "INSERT";
  return type == Event::Type::kUpdate ? "UPDATE" : "DELETE";
}

}  // namespace

std::string ReducedImage(const std::vector<std::string>& columns, const Image& image) {
  JsonObject object;
  for (const std::string& column : columns) {
    const std::string_view value = image.FindExact(column);
    if (value.empty()) return {};
    object.Raw(column, value);
  }
  return object.Finish();
}

std::string SqlEvent(const Shape& shape, const Event& event, const Image& image) {
  JsonObject object;
  if (shape.sql_row_keys) {
    for (const std::string& key : *shape.sql_row_keys) {
      const std::string_view value = image.Find(key);
      if (!value.empty()) object.Raw(key, value);
    }
    return Cat("{\"row_data\":", object.Finish(), "}");
  }
  object.Raw("row_data", image.text);
  if (shape.sql_reads_event) {
    object.String("id", event.PublicId())
        .String("op", SqlOpName(event.type))
        .String("topic", Cat(shape.table->topic, ".", SqlOpName(event.type)));
    if (event.type == Event::Type::kUpdate) {
      JsonObject diff;
      for (const Layout::Field& field : event.after.layout->fields) {
        if (event.Changed(field.name)) diff.Raw(field.name, event.after.Find(field.name));
      }
      object.Raw("row_before", event.before.text).Raw("diff", diff.Finish());
    }
  }
  return object.Finish();
}

}  // namespace pgrt::internal
