#include "runtime/variants/autotuning_results.h"

#include "runtime/jit/archive.h"
#include "runtime/jit/cache.h"

namespace kirc::jit {

static void for_fields(Is<AutotuningResult> auto& value, auto visit) {
  auto& [facts, is_for_any_shape, tuning, nanoseconds] = value;
  visit(facts, is_for_any_shape, tuning, nanoseconds);
}

namespace {

constexpr size_t most_results = 12;

// A kernel has one entry, so that a new shape costs no look at the disk.
CacheSlot slot_for(const GenericKernel& generic) {
  const cuda::Context& gpu = *generic.context;
  return CacheSlot(encode("autotuning", generic.identity(), gpu.name(),
                          gpu.attribute(cuda::DeviceAttribute::Processors), cuda::loaded_driver().version));
}

std::vector<AutotuningResult> read(const CacheSlot& slot) {
  std::vector<AutotuningResult> results;
  const bool is_found = slot.find([&](std::string_view entry) {
    results.clear();
    return decode(entry, results);
  });
  return is_found ? results : std::vector<AutotuningResult>();
}

}  // namespace

std::vector<AutotuningResult> recall_autotuning_results(const GenericKernel& generic) { return read(slot_for(generic)); }

void store_autotuning_result(const GenericKernel& generic, const AutotuningResult& result) {
  const CacheSlot slot = slot_for(generic);
  std::vector<AutotuningResult> results{result};
  for (AutotuningResult& older : read(slot)) {
    if (older.facts != result.facts && results.size() < most_results) results.push_back(std::move(older));
  }
  slot.store(encode(results));
}

}  // namespace kirc::jit
