#ifndef PGRT_REMOTE_IMAGE_TEXT_H_
#define PGRT_REMOTE_IMAGE_TEXT_H_

#include <string>
#include <vector>

#include "filter/filter.h"
#include "log/page.h"

// Row images as a `Query` takes them.

namespace pgrt::internal {

// Only these columns, so that no other can make it unreadable. Empty if it lacks one.
std::string ReducedImage(const std::vector<std::string>& columns, const Image& image);

// `e` for `conditions_sql`. Each image of an update is judged as `row_data` in turn.
std::string SqlEvent(const Shape& shape, const Event& event, const Image& image);

}  // namespace pgrt::internal

#endif  // PGRT_REMOTE_IMAGE_TEXT_H_
