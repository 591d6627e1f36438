#include "runtime/cpu/addresses.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace kirc::cpu {
namespace {

struct Buffers {
  std::mutex mutex;
  std::map<uintptr_t, uintptr_t> ends;  // by the first byte
};

// One CPU device's buffer serves another's kernels. Never destroyed, since a buffer may outlive main().
Buffers& buffers() {
  static auto* const all = new Buffers;
  return *all;
}

// The last buffer that starts at or before the address, or an empty range.
std::pair<uintptr_t, uintptr_t> buffer_before(uintptr_t address) {
  const std::scoped_lock lock(buffers().mutex);
  const auto after = buffers().ends.upper_bound(address);
  if (after == buffers().ends.begin()) return {};
  return *std::prev(after);
}

std::optional<ArgumentMemory> buffer_at(uintptr_t address) {
  const auto [begin, end] = buffer_before(address);
  if (address >= end) return std::nullopt;
  return ArgumentMemory{.data = begin,
                        .begin = begin,
                        .end = end,
                        .element_size = 1,
                        .shape = {static_cast<int64_t>(end - begin)},
                        .strides = {1}};
}

}  // namespace

ListedBuffer::ListedBuffer(const void* data, size_t size) : begin_(reinterpret_cast<uintptr_t>(data)) {
  const std::scoped_lock lock(buffers().mutex);
  buffers().ends[begin_] = begin_ + size;
}

ListedBuffer::~ListedBuffer() {
  const std::scoped_lock lock(buffers().mutex);
  buffers().ends.erase(begin_);
}

bool is_in_listed_buffer(uintptr_t address, uint64_t size) {
  const uintptr_t end = buffer_before(address).second;
  return address < end && size <= end - address;
}

void measure_addresses(PackedArguments& arguments) {
  for (const BareAddress& pointer : arguments.addresses) {
    const uintptr_t address = arguments.slots[pointer.slot];
    const auto holder = std::ranges::find_if(arguments.memory, [&](const ArgumentMemory& memory) {
      return memory.begin <= address && address < memory.end;
    });
    std::optional<ArgumentMemory> memory = holder != arguments.memory.end() ? *holder : buffer_at(address);
    if (!memory) continue;
    memory->name = pointer.name;
    memory->slot = pointer.slot;
    memory->is_restrict = false;
    memory->may_be_written = pointer.may_be_written;
    arguments.memory.push_back(*std::move(memory));
  }
}

}  // namespace kirc::cpu
