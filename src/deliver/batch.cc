#include "pgrt/batch.h"

#include <ranges>

#include "base/json.h"
#include "base/status.h"
#include "deliver/payload.h"
#include "deliver/stream.h"

namespace pgrt {
namespace internal {
namespace {

// One item, and the JSON of its parts. Every column passes through `Shape::Delivers` here.
class ItemView {
 public:
  ItemView(const Payload& payload, size_t index)
      : shape(*payload.shape),
        op(payload.items[index].op),
        event(payload.page->events[payload.items[index].event]),
        place(payload.places && op != Op::kLeave ? std::optional<size_t>((*payload.places)[index])
                                                 : std::nullopt) {}

  // Null for a truncation. A `leave` shows only the old image, and an `enter` only the new one.
  const Image* row() const {
    if (op == Op::kTruncate) return nullptr;
    return op == Op::kDelete || op == Op::kLeave ? &event.before : &event.after;
  }
  const Image* old() const { return op == Op::kUpdate ? &event.before : nullptr; }

  std::optional<std::string_view> Value(const Image* image, std::string_view column) const {
    if (image == nullptr || !shape.Delivers(column)) return std::nullopt;
    const std::string_view value = image->Find(column);
    return value.empty() ? std::nullopt : std::optional(value);
  }

  void AppendRow(std::string& out, const Image& image) const {
    if (shape.delivers_all) {
      out += image.text;
    } else {
      AppendColumns(out, image, [](std::string_view) { return true; });
    }
  }

  void AppendPatch(std::string& out) const {
    AppendColumns(out, event.after, [&](std::string_view column) { return event.Changed(column); });
  }

  void AppendKey(std::string& out) const {
    const Image& image = op == Op::kUpdate ? event.before : *row();
    const size_t start = out.size();
    for (const std::string& column : shape.table->key) {
      const std::string_view value = image.Find(column);
      // The image is older than the key.
      if (value.empty()) {
        out.resize(start);
        break;
      }
      out += out.size() == start ? '{' : ',';
      AppendJsonString(out, column);
      Append(out, ":", value);
    }
    out += out.size() > start ? "}" : (shape.has_one_row ? "{}" : "null");
  }

  // Empty if the item has none. A change from before any was captured has no settings.
  std::string_view context() const {
    if (!shape.context || op == Op::kInitial) return {};
    return event.context != nullptr ? std::string_view(*event.context) : "{}";
  }

  void AppendJson(std::string& out) const {
    Append(out, "{\"id\":\"", event.PublicId(), "\",\"op\":\"", OpName(op), "\",\"table\":");
    AppendJsonString(out, shape.table->name);
    if (event.xid != 0) Append(out, ",\"txid\":\"", event.xid, "\"");
    Append(out, ",\"time\":\"", FormatMicros(event.time_micros), "\"");
    if (place) Append(out, ",\"index\":", *place);
    if (!context().empty()) Append(out, ",\"context\":", context());
    if (row() != nullptr) {
      AppendKey(out += ",\"key\":");
      AppendRow(out += ",\"row\":", *row());
    }
    if (old() != nullptr) {
      AppendRow(out += ",\"old\":", *old());
      AppendPatch(out += ",\"patch\":");
    }
    out += '}';
  }

  const Shape& shape;
  const Op op;
  const Event& event;
  const std::optional<size_t> place;

 private:
  template <typename Keep>
  void AppendColumns(std::string& out, const Image& image, const Keep& keep) const {
    std::string_view separator;
    out += '{';
    for (size_t i = 0; i < image.layout->fields.size(); ++i) {
      const Layout::Field& field = image.layout->fields[i];
      if (!shape.Delivers(field.name) || !keep(field.name)) continue;
      Append(out, separator, field.json, ":", image.values[i]);
      separator = ",";
    }
    out += '}';
  }
};

}  // namespace
}  // namespace internal

static_assert(std::ranges::forward_range<Batch>);

using internal::ItemView;

std::string_view BatchKindName(BatchKind kind) {
  static constexpr std::string_view kNames[] = {"unknown", "ready", "events", "gap",
                                                "closed",  "error", "reset",  "mark"};
  const auto index = static_cast<size_t>(kind);
  return kNames[index < std::size(kNames) ? index : 0];
}

std::string_view GapReasonName(GapReason reason) {
  static constexpr std::string_view kNames[] = {"", "expired", "rewound", "schema", "unreadable"};
  const auto index = static_cast<size_t>(reason);
  return kNames[index < std::size(kNames) ? index : 0];
}

absl::StatusOr<bool> PositionIncludes(std::string_view position, uint64_t txid) {
  if (txid == 0)
    return internal::Invalid("txid must be 1 or more, as pg_current_xact_id() gives it");
  PGRT_ASSIGN_OR_RETURN(const internal::Position decoded, internal::Position::Decode(position));
  return decoded.base.Sees(txid);
}

Op Item::op() const { return payload_->items[index_].op; }
std::string Item::id() const { return ItemView(*payload_, index_).event.PublicId(); }
std::string_view Item::table() const { return payload_->shape->table->name; }
std::optional<size_t> Item::index() const { return ItemView(*payload_, index_).place; }
uint64_t Item::txid() const { return ItemView(*payload_, index_).event.xid; }
int64_t Item::time_micros() const { return ItemView(*payload_, index_).event.time_micros; }

std::string Item::key() const {
  const ItemView view(*payload_, index_);
  std::string json;
  if (view.row() != nullptr) view.AppendKey(json);
  return json;
}

std::string Item::row() const {
  const ItemView view(*payload_, index_);
  std::string json;
  if (view.row() != nullptr) view.AppendRow(json, *view.row());
  return json;
}

std::string Item::old() const {
  const ItemView view(*payload_, index_);
  std::string json;
  if (view.old() != nullptr) view.AppendRow(json, *view.old());
  return json;
}

std::string Item::patch() const {
  const ItemView view(*payload_, index_);
  std::string json;
  if (view.old() != nullptr) view.AppendPatch(json);
  return json;
}

std::string Item::context() const { return std::string(ItemView(*payload_, index_).context()); }

std::optional<std::string_view> Item::value(std::string_view column) const {
  const ItemView view(*payload_, index_);
  return view.Value(view.row(), column);
}

std::optional<std::string_view> Item::old_value(std::string_view column) const {
  const ItemView view(*payload_, index_);
  return view.Value(view.old(), column);
}

std::string Item::ToJson() const {
  std::string json;
  ItemView(*payload_, index_).AppendJson(json);
  return json;
}

BatchKind Batch::kind() const { return payload_->kind; }
uint64_t Batch::tag() const { return member_->tag; }
std::string Batch::subscription() const { return member_->id(); }
std::string Batch::position() const {
  return payload_->position ? payload_->position->Encode() : std::string();
}
GapReason Batch::reason() const { return payload_->reason; }
absl::Status Batch::error() const { return payload_->error; }
std::string_view Batch::warning() const {
  return payload_->warning ? std::string_view(*payload_->warning) : "";
}
uint64_t Batch::request() const { return payload_->request; }
size_t Batch::size() const { return payload_->items.size(); }

std::string Batch::ToJson() const {
  using internal::Append;
  std::string json = "{\"subscription\":";
  internal::AppendJsonString(json, subscription());
  Append(json, ",\"kind\":\"", BatchKindName(kind()), "\"");
  if (payload_->position) Append(json, ",\"position\":\"", position(), "\"");
  if (kind() == BatchKind::kGap) Append(json, ",\"reason\":\"", GapReasonName(reason()), "\"");
  if (request() != 0) Append(json, ",\"request\":", request());
  if (!warning().empty()) Append(json, ",\"warning\":", internal::JsonString(warning()));
  if (kind() == BatchKind::kError) {
    const absl::Status& cause = payload_->error;
    Append(json, ",\"code\":\"", CodeName(cause.code()),
           "\",\"message\":", internal::JsonString(internal::Message(cause)));
    const std::string sqlstate = SqlState(cause);
    if (!sqlstate.empty()) Append(json, ",\"sqlstate\":", internal::JsonString(sqlstate));
  }
  if (kind() == BatchKind::kEvents) {
    json += ",\"items\":[";
    for (size_t index = 0; index < size(); ++index) {
      if (index > 0) json += ',';
      ItemView(*payload_, index).AppendJson(json);
    }
    json += ']';
  }
  json += '}';
  return json;
}

}  // namespace pgrt
