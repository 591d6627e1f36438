// The arguments' memory, as a launch begins: its bounds, its shadows, and whether `restrict` holds.
#include <algorithm>

#include "compiler/support/text.h"
#include "runtime/cpu/execution.h"
#include "runtime/cpu/shadow.h"
#include "runtime/writable.h"

namespace kirc::cpu {
namespace {

template <class Visit>
void for_each_element(const ArgumentMemory& array, size_t axis, uintptr_t address, const Visit& visit) {
  if (axis == array.shape.size()) return visit(address);
  const int64_t distinct = array.strides[axis] == 0 ? 1 : array.shape[axis];
  for (int64_t index = 0; index < distinct; ++index)
    for_each_element(array, axis + 1, address + (index * array.strides[axis]), visit);
}

// Views such as a[::2] and a[1::2] lie in one range and share nothing.
bool share_bytes(const ArgumentMemory& a, const ArgumentMemory& b) {
  const uintptr_t begin = std::max(a.begin, b.begin);
  const uintptr_t end = std::min(a.end, b.end);
  if (begin >= end) return false;
  if (a.data == b.data) return true;
  std::vector<bool> taken(end - begin);
  bool shared = false;
  for (const ArgumentMemory* array : {&a, &b}) {
    for_each_element(*array, 0, array->data, [&](uintptr_t element) {
      for (uintptr_t at = std::max(element, begin); at < std::min(element + array->element_size, end); ++at) {
        shared |= array == &b && taken[at - begin];
        taken[at - begin] = array == &a;
      }
    });
  }
  return shared;
}

// As in C, arrays that are only read may overlap.
void check_restrict(Execution& execution) {
  const std::vector<ArgumentMemory>& all = execution.arguments.memory;
  for (const ArgumentMemory& a : all) {
    for (const ArgumentMemory& b : all) {
      if (!a.is_restrict || &a == &b || (b.is_restrict && &b < &a)) continue;
      if ((!a.may_be_written && !b.may_be_written) || !share_bytes(a, b)) continue;
      execution.findings.add({Fault::Restrict, execution.kernel.site, a.name}, 0, [&] {
        return Report{cat("the restrict argument ", quote(a.name), " overlaps ", quote(b.name),
                          ", and the kernel writes to one of them")};
      });
    }
  }
}

// Memory that nothing writes cannot race, so it needs no shadow and its accesses need no hook.
void add_shadows(Execution& execution) {
  std::vector<ArgumentRegion*> sorted;
  for (ArgumentRegion& region : execution.regions) {
    if (region.memory != nullptr && region.memory->begin < region.memory->end) sorted.push_back(&region);
  }
  std::ranges::sort(sorted, {}, [](const ArgumentRegion* region) { return region->memory->begin; });
  for (auto first = sorted.begin(); first != sorted.end();) {
    auto last = first;
    uintptr_t end = (*first)->memory->end;
    int shift = (*first)->grain_shift;
    bool is_written = false;
    for (; last != sorted.end() && (*last)->memory->begin < end; ++last) {
      end = std::max(end, (*last)->memory->end);
      shift = std::min(shift, (*last)->grain_shift);
      is_written |= (*last)->memory->may_be_written;
    }
    const uintptr_t origin = (*first)->memory->begin >> shift << shift;
    if (is_written) execution.shadows.emplace_back((((end - origin) >> shift) + 1) * sizeof(ShadowCell));
    for (; first != last; ++first) {
      if (!is_written) continue;
      **first = {(*first)->memory, (*first)->is_protected, execution.shadows.back().data(), origin, shift};
      execution.bounds[(*first)->memory->slot].size = 0;
    }
  }
}

}  // namespace

void prepare_arguments(Execution& execution) {
  execution.bounds.resize(execution.arguments.slots.size());
  execution.regions.resize(execution.arguments.slots.size());
  for (const ArrayId id : execution.kernel.arguments) {
    const host::Array& array = execution.program.arrays[id];
    execution.regions[array.place].grain_shift = std::countr_zero(array.grain);
  }
  for (const ArgumentMemory& memory : execution.arguments.memory) {
    ArgumentRegion& region = execution.regions[memory.slot];
    region.memory = &memory;
    region.is_protected = memory.may_be_written && memory.begin < memory.end &&
                          (memory.is_read_only || !is_writable(std::bit_cast<const void*>(memory.data)));
    execution.bounds[memory.slot] = {memory.begin, region.is_protected ? 0 : memory.end - memory.begin};
  }
  for (ArrayId id = 0; id < execution.program.arrays.size(); ++id) {
    const host::Array& array = execution.program.arrays[id];
    const bool is_given = std::ranges::count(execution.kernel.arguments, id) > 0 &&
                          execution.regions[array.place].memory != nullptr;
    if (is_given || (array.kind != host::ArrayKind::Argument && array.kind != host::ArrayKind::Local))
      execution.searched_arrays.push_back(id);
  }
  if (!execution.options.check) return;
  check_restrict(execution);
  add_shadows(execution);
  execution.orders_atomics = std::ranges::any_of(
      execution.program.sites, [](const host::Site& site) { return site.reading != host::Reading::Ignored; });
}

}  // namespace kirc::cpu
