#include "log/page.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/json.h"
#include "simdjson.h"

namespace pgrt::internal {
namespace {

// Gives a page's events what the log's column `extra` holds for them.
class ExtraReader {
 public:
  explicit ExtraReader(Page& page) : page_(page) {}

  // False if it is not what capture writes.
  bool Attach(Event& event) {
    const std::string_view text = std::exchange(event.extra, {});
    if (text.empty()) return true;
    // One writer's changes mostly have the same.
    if (text != last_text_ && !Parse(text)) return false;
    event.before.exact_values = before_;
    event.after.exact_values = after_;
    event.context = context_;
    return true;
  }

 private:
  bool Parse(std::string_view text) {
    const auto extra = Json::Parse(text);
    if (!extra.ok()) return false;
    before_ = Keep((*extra)["old"]);
    after_ = Keep((*extra)["new"]);
    const Json& context = (*extra)["context"];
    context_ = context.items.empty() ? nullptr : &page_.contexts.emplace_back(context.Dump());
    page_.extra_bytes += text.size();
    last_text_ = text;
    return true;
  }

  const ExactValues* Keep(const Json& texts) {
    if (texts.items.empty()) return nullptr;
    ExactValues& values = page_.exact_values.emplace_back();
    for (const Json& value : texts.items) values.emplace_back(value.key, value.Dump());
    return &values;
  }

  Page& page_;
  std::string_view last_text_;
  const ExactValues* before_ = nullptr;
  const ExactValues* after_ = nullptr;
  const std::string* context_ = nullptr;
};

}  // namespace

std::string Event::PublicId() const {
  return absl::StrCat(absl::Hex(time_micros, absl::kZeroPad14), xid == 0 ? "i" : "", absl::Hex(id));
}

class PageParser::Slicer {
 public:
  // Appends the image's values to the page's and sets its layout. False if it is no JSON object.
  bool Slice(int32_t table_id, Image& image, Page& page) {
    const size_t first = page.values.size();
    if (FindMembers(image.text, page.values)) image.layout = FindLayout(table_id, page);
    if (!image.present()) page.values.resize(first);
    // The rest are likely to be as wide.
    if (first == 0)
      page.values.reserve(std::min(page.values.size() * page.events.size(), page.text.size() / 4));
    return image.present();
  }

  // The parser keeps several times the size of the largest image that it has seen.
  void ReleaseLargeBuffers() {
    if (parser_.capacity() > size_t{1} << 20) parser_ = simdjson::ondemand::parser();
  }

 private:
  using LayoutRef = std::shared_ptr<const Layout>;

  // What lies between `begin` and the separator before `next`.
  static std::string_view Between(const char* begin, const char* next) {
    const auto skip_space = [&] {
      while (next > begin && absl::ascii_isspace(static_cast<unsigned char>(next[-1]))) --next;
    };
    skip_space();
    if (next > begin) --next;
    skip_space();
    return {begin, static_cast<size_t>(next - begin)};
  }

  // Values are skipped, never converted or entered, so any number, escape or depth passes.
  bool FindMembers(std::string_view text, std::vector<std::string_view>& values) {
    keys_.clear();
    simdjson::ondemand::document document;
    simdjson::ondemand::object object;
    if (text.empty() ||
        parser_.iterate(text.data(), text.size(), text.size() + simdjson::SIMDJSON_PADDING)
            .get(document) ||
        document.get_object().get(object)) {
      return false;
    }
    const char* value = nullptr;
    for (auto member : object) {
      if (member.error()) return false;
      simdjson::ondemand::field& field = member.value_unsafe();
      const char* const key = field.key().raw() - 1;
      if (value != nullptr) values.push_back(Between(value, key));
      value = field.value().raw_json_token().data();
      keys_.push_back(Between(key, value));
    }
    if (value != nullptr) values.push_back(Between(value, text.data() + text.size()));
    return true;
  }

  const Layout* FindLayout(int32_t table_id, Page& page) {
    constexpr size_t kRememberedLayouts = 16;
    std::vector<LayoutRef>& known = layouts_[table_id];
    auto found = std::find_if(known.begin(), known.end(), [&](const LayoutRef& layout) {
      return std::equal(keys_.begin(), keys_.end(), layout->fields.begin(), layout->fields.end(),
                        [](std::string_view key, const auto& field) { return key == field.json; });
    });
    if (found == known.end()) {
      LayoutRef layout = MakeLayout();
      if (!layout) return nullptr;
      if (known.size() == kRememberedLayouts) known.pop_back();
      found = known.insert(known.begin(), std::move(layout));
    }
    if (std::find(page.layouts.rbegin(), page.layouts.rend(), *found) == page.layouts.rend()) {
      page.layouts.push_back(*found);
    }
    return found->get();
  }

  LayoutRef MakeLayout() const {
    auto layout = std::make_shared<Layout>();
    for (const std::string_view key : keys_) {
      const auto name = Json::Parse(key);
      if (!name.ok()) return nullptr;
      layout->index_of.try_emplace(name->text, layout->fields.size());
      layout->fields.push_back({name->text, std::string(key)});
    }
    return layout;
  }

  simdjson::ondemand::parser parser_;
  std::vector<std::string_view> keys_;
  absl::flat_hash_map<int32_t, std::vector<LayoutRef>> layouts_;
};

PageParser::PageParser() : slicer_(std::make_unique<Slicer>()) {}
PageParser::~PageParser() = default;

PageRef PageParser::Parse(std::vector<Event> events) {
  auto page = std::make_shared<Page>();
  page->events = std::move(events);

  size_t bytes = simdjson::SIMDJSON_PADDING;
  for (const Event& event : page->events)
    bytes += event.before.text.size() + event.after.text.size();
  std::string& text = page->text;
  text.reserve(bytes);
  for (Event& event : page->events) {
    for (Image* image : {&event.before, &event.after}) {
      text += image->text;
      image->text = std::string_view(text).substr(text.size() - image->text.size());
    }
  }
  text.resize(bytes);
  // A json column keeps its line breaks. They can only be white space, and a batch is one line.
  for (const char line_break : {'\n', '\r'}) {
    for (size_t at = text.find(line_break); at != std::string::npos;
         at = text.find(line_break, at)) {
      text[at] = ' ';
    }
  }

  // Where each image's values begin. Pointers can be taken only once all are stored.
  absl::InlinedVector<std::pair<Image*, size_t>, 8> firsts;
  firsts.reserve(page->events.size());
  ExtraReader extras(*page);
  for (Event& event : page->events) {
    const auto slice = [&](Image& image) {
      firsts.emplace_back(&image, page->values.size());
      return slicer_->Slice(event.table_id, image, *page);
    };
    using Type = Event::Type;
    const bool has_sound_extra = extras.Attach(event);
    if (event.type == Type::kTruncate || event.type == Type::kGap) continue;
    if (!has_sound_extra || (event.type != Type::kInsert && !slice(event.before)) ||
        (event.type != Type::kDelete && !slice(event.after))) {
      event.type = Type::kDamaged;
      event.before = event.after = {};
    }
  }
  for (const auto& first : firsts) first.first->values = page->values.data() + first.second;
  slicer_->ReleaseLargeBuffers();
  return page;
}

}  // namespace pgrt::internal
