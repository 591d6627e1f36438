// What the checker remembers about each piece of an array that threads share.
#pragma once

#include "runtime/cpu/execution.h"

namespace kirc::cpu {

// All zeros is a piece that nothing has touched.
struct ShadowCell {
  Stamp write;  // the last plain write
  // Reads and atomics since then: the oldest that is still concurrent, and the newest. An atomic that has
  // observed the earlier writes stands for them.
  std::array<Stamp, 2> others;
  // In global memory, a lock. In shared memory, twice the block's stamp plus 2, plus 1 once it has been
  // written.
  std::atomic<uint32_t> tag;
};

inline bool reads(Operation operation) {
  return operation != Operation::Store && operation != Operation::AtomicStore;
}
inline bool writes(Operation operation) {
  return operation != Operation::Load && operation != Operation::AtomicLoad;
}
inline bool is_atomic(Operation operation) {
  return operation != Operation::Load && operation != Operation::Store;
}

inline bool conflict(Operation a, Operation b) {
  return (writes(a) || writes(b)) && !(is_atomic(a) && is_atomic(b));
}

// Enters one access in cells. It is inline because the checker spends most of its time here.
class Recorder {
 public:
  Recorder(Thread& thread, SiteId site)
      : thread_(thread), execution_(execution_of(thread)), site_id_(site), site_(execution_.site(site)) {}

  // Returns an earlier access that races with this one, if there is one.
  Stamp record(ShadowCell& cell) {
    Ordering& ordering = execution_.ordering;
    auto& [older, newer] = cell.others;
    if (!is_atomic(site_.operation) && newer.site != 0) drop_observed_write(cell);
    const Stamp now{thread_.block->stamp, thread_.block->order.tick, thread_.index, site_id_};
    Stamp rival = ordering.is_before(cell.write, thread_) ? Stamp{} : cell.write;
    const bool older_is_behind = ordering.is_before(older, thread_);
    const auto conflicts = [&](const Stamp& other) {
      return other.site != 0 && conflict(execution_.site(other.site).operation, site_.operation);
    };
    if (!older_is_behind && conflicts(older)) rival = older;
    if (conflicts(newer) && !ordering.is_before(newer, thread_)) rival = newer;
    if (site_.operation == Operation::Store) {
      cell.write = now;
      cell.others = {};
    } else if (observes(site_) &&
               (writes(site_.operation) || is_atomic_write(older) || is_atomic_write(newer))) {
      record_observer(cell, now);
    } else if (older_is_behind && !outlasts(older, now)) {
      if (is_atomic(site_.operation) && newer.site != 0) {
        older = std::exchange(newer, now);  // so that a write is never taken for older than a load before it
      } else {
        older = now;
      }
    } else if (!outlasts(newer, now) || !ordering.is_before(newer, thread_)) {
      newer = now;
    }
    return rival;
  }

 private:
  bool is_atomic_write(const Stamp& stamp) const {
    const Operation operation = execution_.site(stamp.site).operation;
    return operation == Operation::AtomicStore || operation == Operation::AtomicUpdate;
  }

  // Whether a thread learns from this atomic which writes came before it, as the last block does from its
  // ticket. One that only takes a place in a queue does not: it may have been the last by chance.
  bool observes(const host::Site& site) const {
    return site.reading == host::Reading::OnlyCompared ||
           (site.reading == host::Reading::Used && execution_.ordering.has_fences());
  }

  // What comes after such an atomic comes after the writes that it observed. A load is kept beside one of
  // them. An update takes their place, and that of the atomic loads behind it: it conflicts with all they do.
  void record_observer(ShadowCell& cell, const Stamp& now) const {
    auto& [older, newer] = cell.others;
    if (site_.operation == Operation::AtomicLoad) {
      cell.others = {is_atomic_write(older) ? older : newer, now};
      return;
    }
    const auto* const kept = std::ranges::find_if(cell.others, [&](const Stamp& other) {
      const Operation operation = execution_.site(other.site).operation;
      return operation == Operation::Load ||
             (operation == Operation::AtomicLoad && !execution_.ordering.is_before(other, thread_));
    });
    cell.others = kept != cell.others.end() ? std::array{*kept, now} : std::array{now, Stamp{}};
  }

  void drop_observed_write(ShadowCell& cell) {
    auto& [older, newer] = cell.others;
    const host::Site& load = execution_.site(newer.site);
    if (load.operation == Operation::AtomicLoad && observes(load) && is_atomic_write(older) &&
        execution_.ordering.is_before(newer, thread_))
      older = std::exchange(newer, {});
  }

  // Whether `earlier`, though ordered before this access, may yet race with something that this one would
  // not.
  bool outlasts(const Stamp& earlier, const Stamp& now) const {
    return earlier.site != 0 && earlier.block == now.block &&
           earlier.tick >= thread_.block->order.barrier_tick &&
           execution_.site(earlier.site).operation != site_.operation;
  }

  Thread& thread_;
  Execution& execution_;
  SiteId site_id_;
  const host::Site& site_;
};

}  // namespace kirc::cpu
