// What both devices check and prepare before a launch.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/SmallVector.h>

#include "compiler/facts/facts.h"
#include "kirc/device.h"

namespace kirc {

// The memory that an array, record or pointer argument can reach.
struct ArgumentMemory {
  std::string name;
  size_t slot;  // the one that holds its data pointer
  uintptr_t data;
  uintptr_t begin;  // below `data` when a stride is negative
  uintptr_t end;
  int64_t element_size;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  bool is_restrict;
  bool may_be_written;  // through this argument
  bool is_read_only;
};

// A pointer parameter that was given a number.
struct BareAddress {
  std::string name;
  size_t slot;
  bool may_be_written;
};

struct PackedArguments {
  llvm::SmallVector<uint64_t, 64> slots;  // as compiler/abi/slots.h lays them out
  std::vector<ArgumentMemory> memory;     // only for the CPU device
  std::vector<BareAddress> addresses;     // likewise
};

// The driver takes the address of each parameter.
using ParameterAddresses = llvm::SmallVector<const void*, 64>;

inline void point_at_slots(std::span<const uint64_t> slots, ParameterAddresses& addresses) {
  addresses.resize_for_overwrite(slots.size());
  for (size_t at = 0; at < slots.size(); ++at) addresses[at] = &slots[at];
}

// The device that a launch is for.
struct LaunchDevice {
  int location;
  // Where the memory at an address lies; any_memory, too, if this device reaches it.
  llvm::function_ref<int(const void*)> locate;
};

// Each gives an error when the launch does not suit the kernel. A launch that does allocates nothing on a
// GPU.
Status check_shape(const KernelInfo& kernel, const Launch& launch);
Status pack_arguments(const KernelInfo& kernel, std::span<const ArgumentView> arguments,
                      const LaunchDevice& device, PackedArguments& packed);

// What a kernel's code takes for granted, from @assume and CompileOptions::assume.
class Assumptions {
 public:
  explicit Assumptions(const KernelInfo& kernel);
  Status check(const Launch& launch, std::span<const uint64_t> slots) const {
    return quantities_ ? check_each(launch, slots) : Status();
  }

 private:
  Status check_each(const Launch& launch, std::span<const uint64_t> slots) const;

  std::string kernel_;
  std::optional<Quantities> quantities_;  // unless it assumes nothing
  Result<Facts> facts_ = Facts();
};

// The type of a C kernel's parameter, of which only the size is known.
Type opaque_type(int64_t size);
// For a kernel with such parameters: the address of each one's bytes.
Status point_at_arguments(const KernelInfo& kernel, std::span<const ArgumentView> arguments,
                          const LaunchDevice& device, llvm::SmallVectorImpl<const void*>& addresses);

int64_t size_of(const ElementType& element);

std::vector<int64_t> contiguous_strides(std::span<const int64_t> shape, int64_t element_size,
                                        bool is_fortran);

}  // namespace kirc
