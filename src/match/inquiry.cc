#include "match/inquiry.h"

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "base/status.h"
#include "match/queries.h"

namespace pgrt::internal {
namespace {

// Of one round trip. Whole-row policies of many identities would otherwise copy the page many
// times.
constexpr size_t kMaxPipelineBytes = size_t{8} << 20;

std::string_view SqlOpName(Event::Type type) {
  if (type == Event::Type::kInsert) return "INSERT";
  return type == Event::Type::kUpdate ? "UPDATE" : "DELETE";
}

// `e` for `conditions_sql`. Each image of an update is judged as `row_data` in turn.
std::string SqlEventJson(const Shape& shape, const Event& event, const Image& image) {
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

// Only these columns, so that no other can make it unreadable. Empty if it lacks one.
std::string ReducedJson(const std::vector<std::string>& columns, const Image& image) {
  JsonObject object;
  for (const std::string& column : columns) {
    const std::string_view value = image.Find(column);
    if (value.empty()) return {};
    object.Raw(column, value);
  }
  return object.Finish();
}

Verdict& VerdictAt(std::vector<Hit>& hits, uint32_t side) {
  Hit& hit = hits[side / 2];
  return side % 2 == 1 ? hit.after : hit.before;
}

}  // namespace

void Inquiry::Add(uint32_t hit, bool after, const Query& query) {
  if (!page_.events[hits_[hit].event].has_row()) return;
  Entry& entry = *hits_[hit].entry;
  Draft& draft = DraftFor(*entry.filter, query);
  const Side side = hit * 2 + (after ? 1 : 0);
  Verdict& verdict = VerdictAt(hits_, side);
  verdict = Verdict::kNo;
  const uint32_t image = ImageOf(draft, hits_[hit].event * 2 + side % 2, verdict);
  if (verdict == Verdict::kNo) draft.waiting.push_back({{image, PartyOf(draft, entry)}, side});
}

void Inquiry::AddJoin(Entry& entry, const std::vector<uint32_t>& events) {
  const Shape& shape = *entry.filter->shape;
  Draft& draft = DraftFor(*entry.filter, shape.sql_query);
  PartyOf(draft, entry);
  const unsigned new_ops = shape.ops & ~draft.joined_ops;
  if (new_ops == 0) return;
  draft.joined_ops |= new_ops;
  for (const uint32_t index : events) {
    const Event& event = page_.events[index];
    if ((new_ops & OpBit(event.op())) == 0) continue;
    for (const Side side : {index * 2, index * 2 + 1}) {
      if (!(side % 2 == 1 ? event.after : event.before).present()) continue;
      Verdict verdict = Verdict::kNo;
      const uint32_t image = ImageOf(draft, side, verdict);
      if (verdict == Verdict::kNo) {
        draft.joined.emplace_back(image, side);
      } else {
        draft.joined_unreadable.push_back(side);
      }
    }
  }
}

Inquiry::Draft& Inquiry::DraftFor(const Filter& filter, const Query& query) {
  Draft*& draft = draft_of_[{&query, filter.identity.get()}];
  if (draft == nullptr) {
    if (!images_) images_ = std::make_shared<Images>();
    draft = &drafts_[{query.sql, filter.shape->table->id, filter.identity.get()}];
    if (!draft->question.shape) draft->question = {filter.shape, &query, filter.identity, images_};
  }
  return *draft;
}

uint32_t Inquiry::PartyOf(Draft& draft, Entry& entry) {
  Question& question = draft.question;
  const auto next = static_cast<uint32_t>(question.is_policy() ? 0 : question.parties.size());
  const auto party = draft.party_index.try_emplace(&entry, next);
  if (party.second) {
    if (next == question.parties.size()) {
      const bool sql = question.query == &question.shape->sql_query;
      question.parties.push_back(question.is_policy() ? "{}"
                                 : sql                ? SqlParty(*entry.filter)
                                                      : ConditionParty(*entry.filter));
      draft.owners.emplace_back();
    }
    draft.owners[next].push_back(&entry);
  }
  return party.first->second;
}

uint32_t Inquiry::ImageOf(Draft& draft, Side side, Verdict& verdict) {
  Question& question = draft.question;
  const std::string_view text = Render(question, side);
  if (text.empty()) {
    verdict = Verdict::kLacking;
    return 0;
  }
  if (!unreadable_.empty() && unreadable_.contains(question.Fingerprint(text))) {
    verdict = Verdict::kUnreadable;
    return 0;
  }
  const auto image = draft.image_index.try_emplace(text.data(), question.images.size());
  if (image.second) question.images.push_back(text);
  return image.first->second;
}

std::string_view Inquiry::Render(const Question& question, Side side) {
  const auto rendered = rendered_.try_emplace(std::pair(question.query, side));
  if (rendered.second) {
    const Event& event = page_.events[side / 2];
    const Image& image = side % 2 == 1 ? event.after : event.before;
    std::string text = question.query == &question.shape->sql_query
                           ? SqlEventJson(*question.shape, event, image)
                           : ReducedJson(question.query->columns, image);
    auto known = images_->known.find(text);
    if (known == images_->known.end()) {
      known = images_->known.insert(images_->texts.emplace_back(std::move(text))).first;
    }
    rendered.first->second = ToStd(*known);
  }
  return rendered.first->second;
}

absl::StatusOr<size_t> Inquiry::Ask(Connection& connection, Millis timeout, size_t max_rows,
                                    std::vector<FailedQuestion>& failed) {
  std::vector<Draft*> open;
  for (auto& entry : drafts_) {
    Draft& draft = entry.second;
    for (const Side side : draft.joined_unreadable) {
      for (const auto& owners : draft.owners)
        AddJoinedHit(*owners.front(), side, Verdict::kUnreadable);
    }
    if (!draft.question.is_policy()) {
      std::vector<Question::Pair>& pairs = draft.question.pairs;
      for (const auto& waiting : draft.waiting) pairs.push_back(waiting.first);
      std::sort(pairs.begin(), pairs.end());
      pairs.erase(std::unique(pairs.begin(), pairs.end()), pairs.end());
    }
    if (!draft.question.images.empty()) open.push_back(&draft);
  }

  // After one timeout the rest go unanswered, so that nobody else waits for a second.
  bool timed_out = false;
  size_t next = 0;
  while (next < open.size() && !timed_out) {
    std::vector<Transaction> pipeline;
    for (size_t bytes = 0; next + pipeline.size() < open.size() && bytes < kMaxPipelineBytes;) {
      Draft& draft = *open[next + pipeline.size()];
      Question& question = draft.question;
      pipeline.push_back(
          question.Ask(0, question.parties.size(), timeout, draft.joined.empty() ? 0 : max_rows));
      for (const Param& param : pipeline.back().statements.back().params)
        bytes += param.bytes.size();
    }
    connection.Send(pipeline);
    for (size_t left = pipeline.size(); left > 0 && !timed_out; --left) {
      Draft& draft = *open[next++];
      const absl::StatusOr<Result> result = connection.Receive();
      if (!connection.connected() && !result.ok()) return result.status();
      if (!result.ok()) {
        timed_out = absl::IsDeadlineExceeded(result.status());
        failed.push_back({std::move(draft.question), std::move(draft.owners), timed_out});
        if (timed_out && left > 1) connection.Close();
      } else if (!draft.joined.empty() && max_rows > 0 &&
                 std::cmp_equal(result->rows(), max_rows)) {
        if (left > 1) connection.Close();
        return absl::OutOfRangeError("too many matches for one page");
      } else {
        Apply(draft, *result);
      }
    }
  }
  for (size_t i = next; i < open.size(); ++i) {
    failed.push_back({std::move(open[i]->question), std::move(open[i]->owners)});
  }
  return next;
}

void Inquiry::Apply(Draft& draft, const Result& result) {
  std::vector<Question::Pair> matched;
  matched.reserve(static_cast<size_t>(result.rows()));
  for (int row = 0; row < result.rows(); ++row) {
    matched.emplace_back(result.BinaryInteger(row, 0) - 1, result.BinaryInteger(row, 1) - 1);
  }
  std::sort(matched.begin(), matched.end());
  for (const auto& waiting : draft.waiting) {
    if (std::binary_search(matched.begin(), matched.end(), waiting.first)) {
      VerdictAt(hits_, waiting.second) = Verdict::kYes;
    }
  }
  for (const auto& joined : draft.joined) {
    for (auto pair =
             std::lower_bound(matched.begin(), matched.end(), Question::Pair(joined.first, 0));
         pair != matched.end() && pair->first == joined.first; ++pair) {
      AddJoinedHit(*draft.owners.at(pair->second).front(), joined.second, Verdict::kYes);
    }
  }
}

// An event's two sides come here in turn, unless one is unreadable, and then the other is moot.
void Inquiry::AddJoinedHit(Entry& entry, Side side, Verdict verdict) {
  const uint32_t event = side / 2;
  if (!entry.filter->shape->Wants(page_.events[event].op())) return;
  if (entry.last_hit == Entry::kNone || hits_[entry.last_hit].event != event) {
    hits_.push_back({&entry, event, entry.last_hit, Verdict::kNo, Verdict::kNo});
    entry.last_hit = static_cast<uint32_t>(hits_.size() - 1);
  }
  VerdictAt(hits_, entry.last_hit * 2 + side % 2) = verdict;
}

}  // namespace pgrt::internal
