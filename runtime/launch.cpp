#include "runtime/launch.h"

#include <algorithm>

#include "compiler/abi/slots.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "runtime/layout.h"

namespace kirc {
namespace {

using Extents = std::span<const int64_t>;

constexpr Dim3 max_grid{2147483647, 65535, 65535};
constexpr Dim3 max_block{1024, 1024, 64};

Error refusal(std::string message) { return {ErrorKind::Input, std::move(message)}; }

Status check_extents(std::string_view what, const Dim3& given, const Dim3& most) {
  if (std::min({given.x, given.y, given.z}) >= 1 && given.x <= most.x && given.y <= most.y &&
      given.z <= most.z)
    return {};
  return refusal(cat("the ", what, " is ", to_text(given), "; it must be from (1, 1, 1) to ", to_text(most)));
}

Status check_count(const KernelInfo& kernel, size_t given) {
  if (given == kernel.parameters.size()) return {};
  return refusal(cat(quote(kernel.name), " takes ", counted(std::ssize(kernel.parameters), "argument"),
                     ", not ", given));
}

bool matches(const ElementType& given, const Type& wanted) {
  if (given.type != nullptr) return given.type == &wanted || same_representation(*given.type, wanted);
  if (given.struct_size == 0) return wanted.kind == Type::Kind::Scalar && wanted.scalar == given.scalar;
  return (wanted.kind == Type::Kind::Vector || wanted.kind == Type::Kind::Record) &&
         wanted.size == given.struct_size;
}

std::string describe(const ArgumentView& argument) {
  if (argument.kind == ArgumentView::Kind::Tuple) return cat("a tuple of ", argument.rank);
  const ElementType& element = argument.element;
  std::string name = element.type != nullptr    ? element.type->name
                     : element.struct_size != 0 ? cat("a struct of ", counted(element.struct_size, "byte"))
                                                : cat(name_of(element.scalar));
  if (argument.kind == ArgumentView::Kind::Value) return name;
  return cat("an array of ", name, " with ", counted(argument.rank, "axis", "axes"));
}

// A parameter, or a member of one. It becomes text only for an error.
struct Name {
  const Parameter& parameter;
  const Name* tuple = nullptr;
  int index = 0;

  std::string text() const { return tuple == nullptr ? parameter.name : cat(tuple->text(), '[', index, ']'); }
};

[[gnu::cold]] Error mismatch(const Name& name, const Type& type, const std::string& given) {
  return refusal(cat(quote(name.text()), " is ", type.name, ", and was given ", given));
}

Status check_location(const Name& name, const ArgumentView& array, const LaunchDevice& device) {
  if (array.data == nullptr) return refusal(cat(quote(name.text()), " is a null pointer"));
  const int location = array.location == unknown_memory ? device.locate(array.data) : array.location;
  if (location == device.location || location == any_memory) return {};
  const std::string memory = location == host_memory      ? "in the host's memory"
                             : location == unknown_memory ? "not in the host's memory"
                                                          : cat("on GPU ", location);
  return refusal(cat(quote(name.text()), " is ", memory, ", and the kernel runs on ",
                     device.location == host_memory ? "the CPU" : cat("GPU ", device.location)));
}

bool is_aligned(const void* data, Extents shape, Extents strides, int64_t alignment) {
  auto bits = reinterpret_cast<uintptr_t>(data);
  for (size_t axis = 0; axis < shape.size(); ++axis) bits |= shape[axis] > 1 ? strides[axis] : 0;
  return (bits & (alignment - 1)) == 0;
}

Status check_array(const Name& name, const Type& type, const ArgumentView& array,
                   const LaunchDevice& device) {
  if (array.is_read_only && type.use == ArrayUse::Written) {
    return refusal(cat(quote(name.text()), " is read-only, and the kernel writes to it"))
        .note("pass a copy that can be written");
  }
  return check_location(name, array, device);
}

// An array that passes as its pointer. Its elements may be of any type.
Status check_pointed_at(const Name& name, const Type& type, const ArgumentView& array,
                        const LaunchDevice& device) {
  const Extents shape(array.shape, array.rank);
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; }))
    return mismatch(name, type, "an array with a negative extent");
  if (std::ranges::count(shape, 0) > 0) return {};
  const auto is_dense = [&](Layout layout) {
    return has_layout(shape, {array.strides, shape.size()}, size_of(array.element), layout);
  };
  if (array.strides != nullptr && !is_dense(Layout::C) && !is_dense(Layout::Fortran))
    return refusal(cat(quote(name.text()), " passes as a pointer, so it must be contiguous"));
  return check_array(name, type, array, device);
}

class Packer {
 public:
  Packer(const LaunchDevice& device, PackedArguments& packed)
      : device_(device), packed_(packed), slots_(packed.slots) {}

  Status add(const Name& name, const Type& type, const ArgumentView& argument) {
    switch (type.kind) {
      case Type::Kind::Scalar:
      case Type::Kind::Vector:
        if (type.is_pointer && argument.kind == ArgumentView::Kind::Array)
          return add_pointer(name, type, argument);
        if (argument.kind != ArgumentView::Kind::Value || !matches(argument.element, type)) break;
        if (type.is_pointer && device_.location == host_memory)
          packed_.addresses.push_back({name.text(), slots_.size(), type.use != ArrayUse::Read});
        add_value(abi::ValueSlots::of(type), argument.data);
        return {};
      case Type::Kind::Tuple:
        if (argument.kind != ArgumentView::Kind::Tuple || argument.rank != std::ssize(type.members)) break;
        for (int at = 0; at < argument.rank; ++at) {
          KIRC_CHECK(add({name.parameter, &name, at}, type.members[at].type,
                         static_cast<const ArgumentView*>(argument.data)[at]));
        }
        return {};
      case Type::Kind::Record:
      case Type::Kind::Array:
        const Type& element = type.kind == Type::Kind::Array ? type.element() : type;
        if (argument.kind != ArgumentView::Kind::Array || argument.rank != type.rank ||
            !matches(argument.element, element))
          break;
        return add_array(name, type, element, argument);
    }
    return mismatch(name, type, describe(argument));
  }

 private:
  void add_value(const abi::ValueSlots& value, const void* bytes) {
    slots_.resize_for_overwrite(slots_.size() + value.count);
    value.write(slots_.end() - value.count, bytes);
  }

  Status add_array(const Name& name, const Type& type, const Type& element, const ArgumentView& array) {
    const Extents shape(array.shape, array.rank);
    bool is_empty = false;
    for (const int64_t extent : shape) {
      if (extent < 0) return mismatch(name, type, "an array with a negative extent");
      is_empty |= extent == 0;
    }
    const abi::ArraySlots own = abi::ArraySlots::of(type, slots_.size());
    slots_.resize_for_overwrite(own.end());
    own.write(slots_, array.data, element.size, array.shape, array.strides);
    const Extents strides = own.strides_in(slots_);

    if (!is_empty) {  // an empty array has every layout, and is everywhere
      if (!has_layout(shape, strides, element.size, type.layout))
        return mismatch(name, type, cat("an array with the strides (", join(strides, ", "), ") in bytes"));
      if (!is_aligned(array.data, shape, strides, element.alignment))
        return mismatch(name, type, cat("an array that is not aligned to ", element.alignment, " bytes"));
      KIRC_CHECK(check_array(name, type, array, device_));
    }
    if (device_.location == host_memory) measure(name, type, array, own.data(), strides);
    return {};
  }

  Status add_pointer(const Name& name, const Type& type, const ArgumentView& array) {
    KIRC_CHECK(check_pointed_at(name, type, array, device_));
    slots_.push_back(reinterpret_cast<uintptr_t>(array.data));
    if (device_.location != host_memory) return {};
    const Extents shape(array.shape, array.rank);
    const std::vector<int64_t> in_c_order = contiguous_strides(shape, size_of(array.element), false);
    measure(name, type, array, slots_.size() - 1,
            array.strides != nullptr ? Extents(array.strides, array.rank) : Extents(in_c_order));
    return {};
  }

  void measure(const Name& name, const Type& type, const ArgumentView& array, size_t slot, Extents strides) {
    const Extents shape(array.shape, array.rank);
    const int64_t element_size = size_of(array.element);
    const uintptr_t data = slots_[slot];
    ArgumentMemory& memory =
        packed_.memory.emplace_back(ArgumentMemory{name.text(),
                                                   slot,
                                                   data,
                                                   data,
                                                   data,
                                                   element_size,
                                                   {shape.begin(), shape.end()},
                                                   {strides.begin(), strides.end()},
                                                   name.tuple == nullptr && name.parameter.is_restrict,
                                                   type.use != ArrayUse::Read,
                                                   array.is_read_only});
    if (std::ranges::count(shape, 0) > 0) return;
    memory.end += element_size;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      (strides[axis] < 0 ? memory.begin : memory.end) +=
          static_cast<uint64_t>(shape[axis] - 1) * strides[axis];
  }

  const LaunchDevice& device_;
  PackedArguments& packed_;
  llvm::SmallVectorImpl<uint64_t>& slots_;
};

}  // namespace

int64_t size_of(const ElementType& element) {
  if (element.type != nullptr) return element.type->size;
  return element.struct_size != 0 ? element.struct_size : size_of(element.scalar);
}

Status check_shape(const KernelInfo& kernel, const Launch& launch) {
  KIRC_CHECK(check_extents("grid", launch.grid, max_grid));
  KIRC_CHECK(check_extents("block", launch.block, max_block));
  if (kernel.block && *kernel.block != launch.block) {
    return refusal(cat(quote(kernel.name), " is declared with @block", to_text(*kernel.block),
                       ", and the block is ", to_text(launch.block)));
  }
  if (launch.block.count() > kernel.max_threads) {
    return refusal(cat("the block has ", launch.block.count(), " threads, and ", quote(kernel.name),
                       " takes at most ", kernel.max_threads));
  }
  if (launch.shared_bytes < 0) return refusal("the size of dynamic shared memory cannot be negative");
  return {};
}

Status pack_arguments(const KernelInfo& kernel, std::span<const ArgumentView> arguments,
                      const LaunchDevice& device, PackedArguments& packed) {
  KIRC_CHECK(check_count(kernel, arguments.size()));
  Packer packer(device, packed);
  for (size_t at = 0; at < arguments.size(); ++at)
    KIRC_CHECK(packer.add({kernel.parameters[at]}, kernel.parameters[at].type, arguments[at]));
  return {};
}

Assumptions::Assumptions(const KernelInfo& kernel) {
  if (kernel.assumptions.empty()) return;
  kernel_ = kernel.name;
  facts_ = parse_facts(quantities_.emplace(kernel), kernel.assumptions);
}

Status Assumptions::check_each(const Launch& launch, std::span<const uint64_t> slots) const {
  if (!facts_ || !quantities_) return facts_.error();
  Measurement values;
  quantities_->measure(launch.grid, launch.block, slots, values);
  const std::optional<size_t> broken = first_broken(*facts_, values);
  if (!broken) return {};
  const Quantity& quantity = quantities_->all[*broken];
  return refusal(cat(quote(kernel_), " assumes ", to_text(quantity, (*facts_)[*broken]), ", and ",
                     quantity.name, " is ", values[*broken]));
}

Type opaque_type(int64_t size) {
  return {.kind = Type::Kind::Record, .name = counted(size, "byte"), .size = size};
}

Status point_at_arguments(const KernelInfo& kernel, std::span<const ArgumentView> arguments,
                          const LaunchDevice& device, llvm::SmallVectorImpl<const void*>& addresses) {
  KIRC_CHECK(check_count(kernel, arguments.size()));
  for (size_t at = 0; at < arguments.size(); ++at) {
    const Parameter& parameter = kernel.parameters[at];
    const ArgumentView& argument = arguments[at];
    if (argument.kind == ArgumentView::Kind::Value && size_of(argument.element) == parameter.type.size) {
      addresses.push_back(argument.data);
      continue;
    }
    if (argument.kind != ArgumentView::Kind::Array || parameter.type.size != sizeof(void*))
      return mismatch({parameter}, parameter.type, describe(argument));
    KIRC_CHECK(check_pointed_at({parameter}, parameter.type, argument, device));
    addresses.push_back(static_cast<const void*>(&argument.data));
  }
  return {};
}

std::vector<int64_t> contiguous_strides(std::span<const int64_t> shape, int64_t element_size,
                                        bool is_fortran) {
  std::vector<int64_t> strides(shape.size());
  uint64_t stride = element_size;
  for (size_t step = 0; step < shape.size(); ++step) {
    const size_t axis = is_fortran ? step : shape.size() - 1 - step;
    strides[axis] = static_cast<int64_t>(std::exchange(stride, stride * shape[axis]));
  }
  return strides;
}

}  // namespace kirc
