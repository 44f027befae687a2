#include <pgrt/admin.h>
#include <pgrt/device.h>

#include <iostream>

// Prints the first rows of the table `greetings`. A failure throws.
int main() {
  const auto device = pgrt::Device::Open({}).value();
  const auto stream = device->OpenStream().value();
  const auto subscription =
      stream->Subscribe({.table = "greetings", .condition = R"({"id": 1})", .initial = true})
          .value();
  const auto print = [](const pgrt::Batch& batch) {
    for (const pgrt::Item item : batch) std::cout << pgrt::Version() << ' ' << item.row() << '\n';
    return absl::OkStatus();
  };
  return stream->Poll(print).ok() ? 0 : 1;
}
