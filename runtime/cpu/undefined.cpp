// What a shuffle reads from a lane that takes no part is undefined. Correct code does that all the time and
// throws the value away, so it is a finding only where the value has an effect. backends/host/
// guard_shuffles.cpp makes the code that follows it there.
#include "compiler/support/text.h"
#include "runtime/cpu/execution.h"

namespace kirc::cpu {
namespace {

// What a host::Undefined holds.
struct BadRead {
  uint64_t lanes : 32;  // that took part
  uint64_t site : 22;
  uint64_t reader : 5;
  uint64_t source : 5;
};

bool is_shared_or_local(const Thread& thread, uintptr_t address) {
  const host::Program& program = execution_of(thread).program;
  return address - reinterpret_cast<uintptr_t>(thread.shared) <
             program.static_shared_bytes + thread.dynamic_shared_bytes ||
         std::ranges::any_of(
             thread.locals,
             [&](const LocalArray& local) {
               return address - local.address < program.arrays[local.id].size;
             });
}

}  // namespace

void shuffle_undefined(Operation operation, Thread* warp, uint32_t lanes) {
  std::array<host::Undefined, host::warp_size> brought{};
  for_each_lane(lanes, [&](int lane) { brought[lane] = warp[lane].undefined; });
  for_each_lane(lanes, [&](int lane) {
    const int source = shuffle_source(operation, lane, *warp[lane].words);
    const BadRead read{lanes, warp[lane].site, static_cast<uint64_t>(lane), static_cast<uint64_t>(source)};
    warp[lane].undefined =
        (lanes >> source & 1) != 0 ? brought[source] : std::bit_cast<host::Undefined>(read);
  });
}

void use_undefined(Thread& thread, SiteId site, host::Undefined undefined) {
  const auto read = std::bit_cast<BadRead>(undefined);
  report(thread, {Fault::WarpMask, static_cast<SiteId>(read.site)}, [&] {
    return Report{
        cat("the warp mask does not match: lane ", uint64_t{read.reader}, " reads lane ",
            uint64_t{read.source}, ", which takes no part; the lanes that do are ", mask_text(read.lanes)),
        site, cat("that value is undefined, and ", describe(thread), " uses it here")};
  });
}

void store_undefined(Thread& thread, SiteId site, void* address, uint64_t size, host::Undefined undefined) {
  auto& bytes = thread.block->undefined_bytes;
  if (undefined == 0 && bytes.empty()) return;
  const auto begin = reinterpret_cast<uintptr_t>(address);
  if (!is_shared_or_local(thread, begin)) {
    if (undefined != 0) use_undefined(thread, site, undefined);
    return;
  }
  for (uintptr_t at = begin; at < begin + size; ++at) {
    if (undefined != 0) {
      bytes[at] = undefined;
    } else {
      bytes.erase(at);
    }
  }
}

host::Undefined load_undefined(Thread& thread, void* address, uint64_t size) {
  const auto& bytes = thread.block->undefined_bytes;
  const auto begin = reinterpret_cast<uintptr_t>(address);
  if (bytes.empty() || !is_shared_or_local(thread, begin)) return 0;
  for (uintptr_t at = begin; at < begin + size; ++at) {
    if (const host::Undefined found = bytes.lookup(at); found != 0) return found;
  }
  return 0;
}

}  // namespace kirc::cpu
