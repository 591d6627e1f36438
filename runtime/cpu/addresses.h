// The memory behind a pointer parameter that was given a number. Every access is tested against the bounds
// of an array, so the address must lie in memory whose extent is known.
#pragma once

#include "runtime/launch.h"

namespace kirc::cpu {

// While it lives, an address in these bytes may be passed as a number.
class ListedBuffer {
 public:
  ListedBuffer(const void* data, size_t size);
  ListedBuffer(const ListedBuffer&) = delete;
  ~ListedBuffer();

 private:
  uintptr_t begin_;
};

// Whether all these bytes lie in one listed buffer.
bool is_in_listed_buffer(uintptr_t address, uint64_t size);

// Adds the memory of each address that lies in another argument, or in a listed buffer.
void measure_addresses(PackedArguments& arguments);

}  // namespace kirc::cpu
