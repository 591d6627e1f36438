#include "runtime/variants/verdicts.h"

#include "runtime/jit/archive.h"
#include "runtime/jit/cache.h"

namespace kirc::jit {

static void for_fields(Is<Verdict> auto& value, auto visit) {
  auto& [facts, is_for_any_shape, tuning, nanoseconds] = value;
  visit(facts, is_for_any_shape, tuning, nanoseconds);
}

namespace {

constexpr size_t most_verdicts = 12;

// A kernel has one entry, so that a new shape costs no look at the disk.
CacheSlot slot_for(const Subject& subject) {
  const cuda::Context& gpu = *subject.context;
  return CacheSlot(encode("verdicts", subject.identity(), gpu.name(),
                          gpu.attribute(cuda::DeviceAttribute::Processors), cuda::loaded_driver().version));
}

std::vector<Verdict> read(const CacheSlot& slot) {
  std::vector<Verdict> verdicts;
  const bool is_found = slot.find([&](std::string_view entry) {
    verdicts.clear();
    return decode(entry, verdicts);
  });
  return is_found ? verdicts : std::vector<Verdict>();
}

}  // namespace

std::vector<Verdict> recall_verdicts(const Subject& subject) { return read(slot_for(subject)); }

void store_verdict(const Subject& subject, const Verdict& verdict) {
  const CacheSlot slot = slot_for(subject);
  std::vector<Verdict> verdicts{verdict};
  for (Verdict& older : read(slot)) {
    if (older.facts != verdict.facts && verdicts.size() < most_verdicts) verdicts.push_back(std::move(older));
  }
  slot.store(encode(verdicts));
}

}  // namespace kirc::jit
