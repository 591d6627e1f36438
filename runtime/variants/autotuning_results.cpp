#include "runtime/variants/autotuning_results.h"

#include "runtime/jit/archive.h"
#include "runtime/jit/cache.h"

namespace kirc::jit {
namespace {

constexpr size_t most_results = 12;

struct StoredResult {
  std::string facts;
  bool is_for_any_shape = false;
  std::string tuning;  // empty when the first tier won
  int64_t nanoseconds = 0;
};

void for_fields(Is<StoredResult> auto& value, auto visit) {
  auto& [facts, is_for_any_shape, tuning, nanoseconds] = value;
  visit(facts, is_for_any_shape, tuning, nanoseconds);
}

// A kernel has one entry, so that a new shape costs no look at the disk.
CacheSlot slot_for(const GenericKernel& generic) {
  const cuda::Context& gpu = *generic.context;
  return CacheSlot(encode("autotuning", generic.identity(), gpu.name(),
                          gpu.attribute(cuda::DeviceAttribute::Processors), cuda::loaded_driver().version));
}

std::vector<StoredResult> read(const CacheSlot& slot) {
  std::vector<StoredResult> results;
  const bool is_found = slot.find([&](std::string_view entry) {
    results.clear();
    return decode(entry, results);
  });
  return is_found ? results : std::vector<StoredResult>();
}

}  // namespace

std::vector<AutotuningResult> recall_autotuning_results(const GenericKernel& generic) {
  std::vector<AutotuningResult> results;
  for (const StoredResult& stored : read(slot_for(generic))) {
    Result<Facts> facts = parse_facts(generic.quantities, stored.facts);
    Result<Tuning> tuning = parse_tuning(stored.tuning);
    if (facts && tuning)
      results.push_back({*std::move(facts), stored.is_for_any_shape, *std::move(tuning), stored.nanoseconds});
  }
  return results;
}

void store_autotuning_result(const GenericKernel& generic, const AutotuningResult& result) {
  const CacheSlot slot = slot_for(generic);
  std::vector<StoredResult> results{{to_text(generic.quantities, result.facts), result.is_for_any_shape,
                                     name_of(result.tuning), result.nanoseconds}};
  for (StoredResult& older : read(slot)) {
    if (older.facts != results[0].facts && results.size() < most_results) results.push_back(std::move(older));
  }
  slot.store(encode(results));
}

}  // namespace kirc::jit
