#include "kirc/timing.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/FormatVariadic.h>

#include <algorithm>
#include <chrono>
#include <set>

#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "runtime/launch.h"
#include "runtime/writable.h"

namespace kirc {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto longest_settling = std::chrono::minutes(1);
constexpr auto usual_sampling = std::chrono::milliseconds(300);
constexpr size_t fewest_samples = 3;
constexpr size_t most_samples = 100;
// Each is larger than the device's caches.
constexpr size_t copied_on_gpu = size_t{256} << 20;
constexpr size_t copied_on_cpu = size_t{64} << 20;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

struct Footprint {
  std::byte* first;  // below the array's first element when a stride is negative
  int64_t span;
  int64_t bytes;  // of its distinct elements
};

// Nothing unless it is an array with elements.
std::optional<Footprint> footprint_of(const ArgumentView& array) {
  if (array.kind != ArgumentView::Kind::Array || array.data == nullptr) return std::nullopt;
  const int64_t item_size = size_of(array.element);
  const std::span shape(array.shape, array.rank);
  const std::vector<int64_t> strides = array.strides != nullptr
                                           ? std::vector(array.strides, array.strides + array.rank)
                                           : contiguous_strides(shape, item_size, /*is_fortran=*/false);
  Footprint footprint{static_cast<std::byte*>(const_cast<void*>(array.data)), item_size, item_size};
  for (const auto& [extent, stride] : llvm::zip_equal(shape, strides)) {
    if (extent <= 0) return std::nullopt;
    footprint.first += (extent - 1) * std::min<int64_t>(stride, 0);
    footprint.span += (extent - 1) * std::abs(stride);
    if (stride != 0) footprint.bytes *= extent;
  }
  return footprint;
}

class Timer {
 public:
  Timer(Device& device, const Kernel& kernel, const Launch& launch, std::span<const ArgumentView> arguments)
      : device_(device), kernel_(kernel), launch_(launch), arguments_(arguments) {}

  Result<Timing> run() {
    for (const auto& [parameter, argument] : llvm::zip(kernel_.info().parameters, arguments_))
      KIRC_CHECK(save(parameter.type, argument));
    Status status = settle();
    if (status) status = sample();
    Status restored = restore_arrays();
    if (restored) restored = device_.synchronize(launch_.stream);
    if (status) status = restored;
    return status ? Result<Timing>(timing_) : status.error();
  }

 private:
  struct Saved {
    void* original;
    std::unique_ptr<Buffer> copy;
  };

  // Arguments that do not suit their parameters are passed over, since the first launch refuses them.
  Status save(const Type& type, const ArgumentView& argument) {
    if (argument.kind == ArgumentView::Kind::Tuple) {
      const std::span members(static_cast<const ArgumentView*>(argument.data), argument.rank);
      for (const auto& [member, view] : llvm::zip(type.members, members)) KIRC_CHECK(save(member.type, view));
    }
    const std::optional<Footprint> array = footprint_of(argument);
    if (!array) return {};
    if (counted_.emplace(array->first, array->span, array->bytes).second) timing_.bytes += array->bytes;
    if (type.use == ArrayUse::Read || argument.is_read_only ||
        (device_.location() == host_memory && !is_writable(array->first)))
      return {};
    Result<std::unique_ptr<Buffer>> copy = device_.allocate(array->span);
    if (!copy) return Error(copy.error()).note("timing keeps a copy of each array that the kernel may write");
    KIRC_CHECK(device_.copy((*copy)->data(), array->first, array->span, launch_.stream));
    saved_.push_back({array->first, *std::move(copy)});
    return {};
  }

  Status restore_arrays() {
    for (const auto& [original, copy] : saved_)
      KIRC_CHECK(device_.copy(original, copy->data(), copy->size(), launch_.stream));
    return {};
  }

  Status settle() {
    const auto limit = Clock::now() + longest_settling;
    do {
      KIRC_CHECK(restore_arrays());
      KIRC_CHECK(kernel_.launch(launch_, arguments_));
      KIRC_CHECK(device_.synchronize(launch_.stream));
      timing_.is_settled = kernel_.specialisation().is_settled;
    } while (!timing_.is_settled && Clock::now() < limit);
    return {};
  }

  // A large copy goes before each launch. It measures the device, empties the caches, and keeps a GPU busy
  // while the launch is queued, so that the host's delay is not timed.
  Status sample() {
    const size_t wanted = device_.location() == host_memory ? copied_on_cpu : copied_on_gpu;
    const size_t bytes = std::max<size_t>(std::min(wanted, KIRC_TRY(device_.memory()).free / 4), 1);
    const std::unique_ptr<Buffer> from = KIRC_TRY(device_.allocate(bytes));
    const std::unique_ptr<Buffer> to = KIRC_TRY(device_.allocate(bytes));
    // Pages that nothing has written would all be one page of zeros.
    KIRC_CHECK(device_.copy(from->data(), to->data(), bytes));
    KIRC_CHECK(device_.synchronize(StreamRef()));
    std::array<std::unique_ptr<Event>, 3> marks;
    for (std::unique_ptr<Event>& mark : marks) mark = KIRC_TRY(device_.create_event());

    const std::vector<KernelVariant> before = kernel_.specialisation().variants;
    std::vector<double> copies;
    std::vector<double> launches;
    const auto limit = Clock::now() + usual_sampling;
    while (launches.size() < fewest_samples || (launches.size() < most_samples && Clock::now() < limit)) {
      KIRC_CHECK(restore_arrays());
      KIRC_CHECK(marks[0]->record(launch_.stream));
      KIRC_CHECK(device_.copy(to->data(), from->data(), bytes, launch_.stream));
      KIRC_CHECK(marks[1]->record(launch_.stream));
      KIRC_CHECK(kernel_.launch(launch_, arguments_));
      KIRC_CHECK(marks[2]->record(launch_.stream));
      KIRC_CHECK(device_.synchronize(launch_.stream));
      copies.push_back(KIRC_TRY(marks[1]->seconds_since(*marks[0])));
      launches.push_back(KIRC_TRY(marks[2]->seconds_since(*marks[1])));
    }
    timing_.launches = std::ssize(launches);
    timing_.seconds = median(launches);
    timing_.least_seconds = std::ranges::min(launches);
    if (const double copy = median(copies); copy > 0)
      timing_.device_bytes_per_second = 2 * static_cast<double>(bytes) / copy;
    find_variant(before);
    return {};
  }

  // The one that took most of the timed launches, unless the generic code took more.
  void find_variant(const std::vector<KernelVariant>& before) {
    int64_t generic = timing_.launches;
    int64_t most = 0;
    for (KernelVariant& variant : kernel_.specialisation().variants) {
      const auto earlier = std::ranges::find_if(before, [&](const KernelVariant& known) {
        return known.tier == variant.tier && known.facts == variant.facts && known.tuning == variant.tuning;
      });
      const int64_t taken = variant.launches - (earlier != before.end() ? earlier->launches : 0);
      generic -= taken;
      if (taken <= most) continue;
      most = taken;
      timing_.variant = std::move(variant);
    }
    if (generic > most) timing_.variant.reset();
  }

  Device& device_;
  const Kernel& kernel_;
  const Launch& launch_;
  std::span<const ArgumentView> arguments_;
  std::vector<Saved> saved_;
  std::set<std::tuple<void*, int64_t, int64_t>> counted_;
  Timing timing_;
};

std::string duration_text(double seconds) {
  if (seconds >= 1) return llvm::formatv("{0:f2} s", seconds);
  return seconds >= 1e-3 ? llvm::formatv("{0:f2} ms", seconds * 1e3)
                         : llvm::formatv("{0:f1} µs", seconds * 1e6);
}

}  // namespace

Result<Timing> time_kernel(Device& device, const Kernel& kernel, const Launch& launch,
                           std::span<const ArgumentView> arguments) {
  return Timer(device, kernel, launch, arguments).run();
}

std::string to_text(const Timing& timing) {
  std::string text = cat("time:      ", duration_text(timing.seconds), ", the median of ", timing.launches,
                         " launches; the least was ", duration_text(timing.least_seconds), '\n');
  text += llvm::formatv("bandwidth: {0:f2} GB/s over {1} bytes of arrays", timing.bytes_per_second() / 1e9,
                        timing.bytes);
  if (const double most = timing.device_bytes_per_second; most > 0)
    text += llvm::formatv(", {0:p0} of the {1:f1} GB/s of a copy on this device",
                          timing.bytes_per_second() / most, most / 1e9);
  text += "\nvariant:   ";
  if (const std::optional<KernelVariant>& variant = timing.variant) {
    text += cat("tier ", variant->tier, variant->tuning.empty() ? "" : ", ", variant->tuning);
  } else {
    text += "the generic code";
  }
  return text + (timing.is_settled ? "\n" : ", and kirc had not finished autotuning\n");
}

}  // namespace kirc
