// One access to memory: is it inside an array, does it race, and was what it reads ever written?
#include <llvm/ADT/STLExtras.h>

#include <numeric>
#include <thread>

#include "compiler/support/text.h"
#include "runtime/cpu/addresses.h"
#include "runtime/cpu/execution.h"
#include "runtime/cpu/shadow.h"
#include "runtime/writable.h"

namespace kirc::cpu {
namespace {

using host::ArrayKind;

std::string_view verb(Operation operation) {
  if (operation == Operation::AtomicUpdate) return "atomically updates";
  if (is_atomic(operation)) return writes(operation) ? "atomically writes" : "atomically reads";
  return writes(operation) ? "writes" : "reads";
}

// An array as one thread sees it.
struct Placed {
  ArrayId id = host::unknown_array;
  uintptr_t begin = 0;
  uint64_t size = 0;
  LocalArray* local = nullptr;

  bool holds(uintptr_t address, uint64_t bytes) const {
    return address - begin <= size && bytes <= size - (address - begin);
  }
};

class Access {
 public:
  Access(Thread& thread, SiteId site, uintptr_t address, uint64_t size)
      : thread_(thread),
        execution_(execution_of(thread)),
        site_id_(site),
        site_(execution_.site(site)),
        address_(address),
        size_(size) {}

  // False when the access must not happen.
  bool check() {
    placed_ = site_.array != host::unknown_array ? place(site_.array) : search();
    if (size_ == 0) return true;
    if (site_.array == host::unknown_array && !placed_.holds(address_, size_) &&
        is_in_listed_buffer(address_, size_))
      return check_in_buffer();
    if (!placed_.holds(address_, size_) ||
        (writes(site_.operation) && array().kind == ArrayKind::Constant && !array().is_written))
      return refuse_outside();
    if ((address_ & (site_.alignment - 1)) != 0) return refuse_misaligned();
    if (writes(site_.operation) && is_read_only()) return refuse_read_only();
    if (execution_.options.check) watch();
    return true;
  }

  std::string_view rest_of_array() const {
    const Placed found = search();
    if (found.id == host::unknown_array || !found.holds(address_, size_)) return {};
    return {std::bit_cast<const char*>(address_), found.size - (address_ - found.begin)};
  }

 private:
  const host::Array& array() const { return execution_.program.arrays[placed_.id]; }
  const ArgumentMemory* argument() const {
    return array().kind == ArrayKind::Argument ? execution_.regions[array().place].memory : nullptr;
  }
  std::string_view name() const {
    return placed_.id == host::unknown_array ? ""
           : argument() != nullptr           ? std::string_view(argument()->name)
                                             : array().name;
  }

  // A pointer that was loaded from memory can lead into an array that the kernel otherwise only reads.
  bool is_read_only() const {
    const ArgumentMemory* memory = argument();
    if (memory == nullptr) return false;
    if (memory->may_be_written) return execution_.regions[memory->slot].is_protected;
    const auto allows_it = [&](const ArgumentMemory& other) {
      return other.may_be_written && !execution_.regions[other.slot].is_protected &&
             Placed{.begin = other.begin, .size = other.end - other.begin}.holds(address_, size_);
    };
    return std::ranges::none_of(execution_.arguments.memory, allows_it) &&
           (memory->is_read_only || !is_writable(std::bit_cast<const void*>(address_)));
  }

  // The pointer parameter that the access came from, if that was given an address of no known array.
  const BareAddress* bare_address() const {
    if (site_.array == host::unknown_array || placed_.id != host::unknown_array) return nullptr;
    const auto& all = execution_.arguments.addresses;
    const auto found =
        std::ranges::find(all, execution_.program.arrays[site_.array].place, &BareAddress::slot);
    return found != all.end() ? &*found : nullptr;
  }

  Placed place(ArrayId id) const {
    const host::Array& array = execution_.program.arrays[id];
    const uintptr_t shared = reinterpret_cast<uintptr_t>(thread_.shared) + array.place;
    switch (array.kind) {
      case ArrayKind::Argument: {
        const ArgumentMemory* memory = execution_.regions[array.place].memory;
        return memory != nullptr ? Placed{id, memory->begin, memory->end - memory->begin} : Placed{};
      }
      case ArrayKind::Shared: return {id, shared, array.size};
      case ArrayKind::DynamicShared: return {id, shared, thread_.dynamic_shared_bytes};
      case ArrayKind::Constant: return {id, array.place, array.size};
      case ArrayKind::Local: break;
    }
    for (LocalArray& local : llvm::reverse(thread_.locals)) {
      if (local.id == id) return {id, local.address, array.size, &local};
    }
    return {id};
  }

  // The array that holds the access, or else the nearest.
  Placed search() const {
    Placed nearest;
    uint64_t least_distance = ~uint64_t{0};
    const auto holds = [&](const Placed& candidate) {
      const uint64_t distance =
          address_ < candidate.begin
              ? candidate.begin - address_
              : address_ - candidate.begin - std::min(address_ - candidate.begin, candidate.size);
      const bool inside = candidate.holds(address_, size_);
      if (candidate.id != host::unknown_array && (inside || distance < least_distance))
        std::tie(nearest, least_distance) = std::pair(candidate, distance);
      return inside;
    };
    const std::vector<host::Array>& arrays = execution_.program.arrays;
    for (const ArrayId id : execution_.searched_arrays) {
      if (holds(place(id))) return nearest;
    }
    for (LocalArray& local : llvm::reverse(thread_.locals)) {
      if (holds({local.id, local.address, arrays[local.id].size, &local})) break;
    }
    return nearest;
  }

  // "tile[3, 4]"
  std::string element(uintptr_t address) const {
    const ArgumentMemory* memory = argument();
    std::vector<int64_t> shape = memory != nullptr ? memory->shape : array().extents;
    if (memory == nullptr && shape.empty())
      shape = {static_cast<int64_t>(placed_.size) / array().element_size};
    const std::vector<int64_t> strides =
        memory != nullptr ? memory->strides : contiguous_strides(shape, array().element_size, false);
    std::vector<size_t> axes(shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::sort(axes, std::greater(),
                      [&](size_t axis) { return shape[axis] > 1 ? std::abs(strides[axis]) : 0; });
    std::vector<int64_t> index(shape.size());
    auto rest = static_cast<int64_t>(address - placed_.begin);
    for (const size_t axis : axes) {
      if (strides[axis] == 0 || shape[axis] == 1) continue;
      const int64_t steps = rest / std::abs(strides[axis]);
      rest %= std::abs(strides[axis]);
      index[axis] = strides[axis] > 0 ? steps : shape[axis] - 1 - steps;
    }
    return index.empty() ? std::string(name()) : cat(name(), '[', join(index, ", "), ']');
  }

  bool refuse_outside() {
    if (thread_.went_out_of_bounds) return false;  // its index has been reported
    report(thread_, {Fault::OutOfBounds, site_id_, name()}, [&] {
      const std::string start = cat("out of bounds: ", describe(thread_), ' ', verb(site_.operation));
      if (const BareAddress* pointer = bare_address()) {
        return Report{
            cat(start, " memory outside every array, through ", quote(pointer->name)), 0,
            "an address does not tell the CPU device how far its memory goes; pass the array itself"};
      }
      const std::string advice = execution_.options.check ? "" : "--check gives the index on each axis";
      if (name().empty()) return Report{start + " memory outside every array", 0, advice};
      const int64_t unit = argument() != nullptr ? argument()->element_size : array().element_size;
      const auto offset = static_cast<int64_t>(address_ - placed_.begin);
      return Report{
          cat(start, " element ", (offset / unit) - (offset % unit < 0 ? 1 : 0), " of ", quote(name()),
              ", which spans ", counted(static_cast<int64_t>(placed_.size) / unit, "element")),
          0, advice};
    });
    return false;
  }

  bool refuse_misaligned() {
    report(thread_, {Fault::Misaligned, site_id_, name()}, [&] {
      return Report{cat("misaligned access: ", describe(thread_), ' ', verb(site_.operation), ' ', size_,
                        " bytes at ", element(address_), ", whose address is not a multiple of ",
                        site_.alignment)};
    });
    return false;
  }

  bool refuse_read_only() {
    report(thread_, {Fault::ReadOnly, site_id_, name()}, [&] {
      return Report{cat(describe(thread_), ' ', verb(site_.operation), ' ', element(address_), ", and ",
                        quote(name()), " is read-only")};
    });
    return false;
  }

  // Memory that the kernel found by its address. It has no shadow, but its atomics still order other
  // accesses.
  bool check_in_buffer() {
    if ((address_ & (site_.alignment - 1)) != 0) {
      report(thread_, {Fault::Misaligned, site_id_, ""}, [&] {
        return Report{cat("misaligned access: ", describe(thread_), ' ', verb(site_.operation), ' ', size_,
                          " bytes at an address that is not a multiple of ", site_.alignment)};
      });
      return false;
    }
    if (!execution_.options.check) return true;
    if (is_atomic(site_.operation)) watch_atomic(/*is_global=*/true);
    if (site_.operation == Operation::Store) thread_.block->worker->made_progress = true;
    return true;
  }

  // Until unlock_atomic(). The thread does not wait for anything in between.
  void lock_atomic() {
    constexpr uintptr_t widest_atomic = 16;
    std::atomic<bool>& lock =
        execution_.atomic_locks[address_ / widest_atomic % execution_.atomic_locks.size()];
    while (lock.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
    thread_.atomic_lock = &lock;
  }

  void watch_atomic(bool is_global) {
    thread_.site = site_id_;
    if (execution_.orders_atomics && is_global) lock_atomic();
    if (writes(site_.operation)) execution_.ordering.release(thread_, address_);
  }

  void watch() {
    const Operation operation = site_.operation;
    if (is_atomic(operation)) watch_atomic(array().kind == ArrayKind::Argument);
    switch (array().kind) {
      case ArrayKind::Argument: watch_global(); break;
      case ArrayKind::Shared:
      case ArrayKind::DynamicShared: watch_shared(); break;
      case ArrayKind::Local: return watch_local();
      case ArrayKind::Constant: return;
    }
    if (operation == Operation::Store) thread_.block->worker->made_progress = true;
  }

  void watch_global() {
    const ArgumentRegion& region = execution_.regions[array().place];
    if (region.shadow == nullptr) return;
    if (site_.operation == Operation::Store)
      thread_.order->own_write_at(address_) = {address_, static_cast<uint32_t>(size_),
                                               thread_.block->order.tick};
    auto* cell = reinterpret_cast<ShadowCell*>(region.shadow) +
                 ((address_ - region.shadow_origin) >> region.grain_shift);
    for (uintptr_t at = address_; at < address_ + size_; at += uintptr_t{1} << region.grain_shift, ++cell) {
      while (cell->tag.exchange(1, std::memory_order_acquire) != 0) __builtin_ia32_pause();
      const Stamp rival = record(*cell);
      cell->tag.store(0, std::memory_order_release);
      if (rival.site != 0) report_race(rival, at);
    }
  }

  void watch_shared() {
    Block& block = *thread_.block;
    const int shift = std::countr_zero(array().grain);
    if (block.shared_shadows.empty()) block.shared_shadows.resize(execution_.program.arrays.size());
    Pages& shadow = block.shared_shadows[placed_.id];
    if (shadow.data() == nullptr) shadow = Pages(((placed_.size >> shift) + 1) * sizeof(ShadowCell));
    const uint32_t own_tag = (2 * block.stamp) + 2;
    auto* cell = reinterpret_cast<ShadowCell*>(shadow.data()) + ((address_ - placed_.begin) >> shift);
    for (uintptr_t at = address_; at < address_ + size_; at += array().grain, ++cell) {
      uint32_t tag = cell->tag.load(std::memory_order_relaxed);
      if ((tag & ~1U) != own_tag) {  // left by the block that had this memory before
        cell->write = cell->others[0] = cell->others[1] = {};
        tag = own_tag;
      }
      if (reads(site_.operation) && tag == own_tag) report_uninitialised(at);
      cell->tag.store(writes(site_.operation) ? own_tag | 1 : tag, std::memory_order_relaxed);
      if (const Stamp rival = record(*cell); rival.site != 0) report_race(rival, at);
    }
  }

  void watch_local() {
    if (array().name.empty()) return;
    std::vector<bool>& is_written = placed_.local->is_written;
    const int shift = std::countr_zero(array().grain);
    if (is_written.empty()) is_written.resize((placed_.size >> shift) + 1);
    for (uintptr_t at = address_; at < address_ + size_; at += array().grain) {
      if (writes(site_.operation)) {
        is_written[(at - placed_.begin) >> shift] = true;
      } else if (!is_written[(at - placed_.begin) >> shift]) {
        report_uninitialised(at);
      }
    }
  }

  Stamp record(ShadowCell& cell) { return Recorder(thread_, site_id_).record(cell); }

  void report_uninitialised(uintptr_t address) {
    if (thread_.went_out_of_bounds) return;
    report(thread_, {Fault::Uninitialised, site_id_, name()}, [&] {
      return Report{cat("uninitialised read: ", describe(thread_), ' ', verb(site_.operation), ' ',
                        element(address), ", which nothing has written")};
    });
  }

  void report_race(const Stamp& rival, uintptr_t address) {
    if (thread_.went_out_of_bounds) return;
    report(thread_, {Fault::Race, site_id_, name()}, [&] {
      const std::string other = describe_thread(unflatten(rival.thread, execution_.launch.block),
                                                unflatten(rival.block, execution_.launch.grid));
      const std::string_view missing = rival.block == thread_.block->stamp ? "barrier" : "grid_sync";
      return Report{cat("data race on ", element(address), ": ", describe(thread_), ' ',
                        verb(site_.operation), " it here"),
                    rival.site,
                    cat(other, ' ', verb(execution_.site(rival.site).operation), " it here, with no ",
                        missing, " between them, nor a fence and an atomic")};
    });
  }

  Thread& thread_;
  Execution& execution_;
  SiteId site_id_;
  const host::Site& site_;
  uintptr_t address_;
  uint64_t size_;
  Placed placed_;
};

// A thread that sums into an element comes back to it again and again. Once it has written the element, its
// further plain accesses before the next tick tell the checker nothing: any other thread's will meet that
// write.
bool repeats_own_write(const Thread& thread, SiteId id, uintptr_t address, uint64_t size) {
  if (thread.order == nullptr) return false;
  const host::Site& site = execution_of(thread).site(id);
  const OwnWrite now{address, static_cast<uint32_t>(size), thread.block->order.tick};
  if (size != now.size || thread.order->own_write_at(address) != now || is_atomic(site.operation) ||
      (address & (site.alignment - 1)) != 0)
    return false;
  thread.block->worker->made_progress |= site.operation == Operation::Store;
  return true;
}

[[gnu::noinline]] void* check_fully(Thread& thread, SiteId site, void* address, uint64_t size) {
  if (Access(thread, site, reinterpret_cast<uintptr_t>(address), size).check()) return address;
  // A compare-and-swap loop would never end on memory that forgets.
  constexpr uint32_t most_refused_atomics = 1000;
  if (is_atomic(execution_of(thread).site(site).operation) && ++thread.refused_atomics > most_refused_atomics)
    end_thread(thread);
  auto& scratch = thread.block->worker->scratch;
  if (size > scratch.size() || execution_of(thread).site(site).alignment > scratch.size()) end_thread(thread);
  scratch = {};
  return scratch.data();
}

}  // namespace

void* check_access(Thread& thread, SiteId site, void* address, uint64_t size) {
  return repeats_own_write(thread, site, reinterpret_cast<uintptr_t>(address), size)
             ? address
             : check_fully(thread, site, address, size);
}

void unlock_atomic(Thread& thread) {
  if (thread.atomic_lock != nullptr)
    std::exchange(thread.atomic_lock, nullptr)->store(false, std::memory_order_release);
}

std::string_view rest_of_array(Thread& thread, SiteId site, const void* address) {
  return Access(thread, site, reinterpret_cast<uintptr_t>(address), 1).rest_of_array();
}

}  // namespace kirc::cpu
