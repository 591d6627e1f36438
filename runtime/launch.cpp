#include "runtime/launch.h"

#include <algorithm>

#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc {
namespace {

constexpr Dim3 max_grid{2147483647, 65535, 65535};
constexpr Dim3 max_block{1024, 1024, 64};

Error refusal(std::string message) { return {ErrorKind::Input, std::move(message)}; }

Status check_extents(std::string_view what, const Dim3& given, const Dim3& most) {
  if (std::min({given.x, given.y, given.z}) >= 1 && given.x <= most.x && given.y <= most.y &&
      given.z <= most.z)
    return {};
  return refusal(cat("the ", what, " is ", to_text(given), "; it must be from (1, 1, 1) to ", to_text(most)));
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

// As in NumPy, the stride of an axis of extent 1 plays no part, and an empty array has every layout.
bool has_layout(const ArgumentMemory& array, Layout layout) {
  if (layout == Layout::Any || std::ranges::count(array.shape, 0) > 0) return true;
  const std::vector<int64_t> wanted =
      contiguous_strides(array.shape, array.element_size, layout == Layout::Fortran);
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    if (array.shape[axis] > 1 && array.strides[axis] != wanted[axis]) return false;
  }
  return true;
}

class Packer {
 public:
  PackedArguments packed;

  Status add(const Parameter& parameter, const Argument& argument) {
    const Type& type = parameter.type;
    const auto mismatch = [&](const std::string& given) {
      return refusal(cat(quote(parameter.name), " is ", type.name, ", and was given ", given));
    };
    if (const auto* value = std::get_if<ValueArgument>(&argument)) {
      if (!same_representation(value->type, type)) return mismatch(value->type.name);
      const int64_t part = type.kind == Type::Kind::Vector ? size_of(type.scalar) : type.alignment;
      for (int64_t offset = 0; offset < type.size; offset += part)
        std::memcpy(&packed.slots.emplace_back(), &value->bytes[offset], part);
      return {};
    }
    if (const auto* tuple = std::get_if<TupleArgument>(&argument)) {
      if (type.kind != Type::Kind::Tuple || tuple->size() != type.members.size())
        return mismatch(cat("a tuple of ", tuple->size()));
      for (size_t at = 0; at < tuple->size(); ++at)
        KIRC_CHECK(add({cat(parameter.name, '[', at, ']'), type.members[at].type}, (*tuple)[at]));
      return {};
    }
    const auto& array = std::get<ArrayArgument>(argument);
    const bool is_array = type.kind == Type::Kind::Array;
    const Type& element = is_array ? type.element() : type;
    if ((!is_array && type.kind != Type::Kind::Record) || !same_representation(array.element, element) ||
        std::ssize(array.shape) != type.rank) {
      return mismatch(cat("an array of ", array.element.name, " with ",
                          counted(std::ssize(array.shape), "axis", "axes")));
    }
    if ((!array.strides.empty() && array.strides.size() != array.shape.size()) ||
        std::ranges::any_of(array.shape, [](int64_t n) { return n < 0; })) {
      return mismatch("a negative extent, or not one stride for each axis");
    }
    ArgumentMemory memory = measure(parameter, array);
    if (!has_layout(memory, type.layout))
      return mismatch(cat("an array with the strides (", join(memory.strides, ", "), ')'));
    if (!is_aligned(memory, element.alignment))
      return mismatch(cat("an array that is not aligned to ", element.alignment, " bytes"));

    int64_t count = 1;
    for (const int64_t extent : memory.shape) count *= extent;
    if (is_array)
      packed.slots.insert(packed.slots.end(),
                          {0, 0, static_cast<uint64_t>(count), static_cast<uint64_t>(element.size)});
    memory.slot = packed.slots.size();
    packed.slots.push_back(memory.data);
    packed.slots.insert(packed.slots.end(), memory.shape.begin(), memory.shape.end());
    packed.slots.insert(packed.slots.end(), memory.strides.begin(), memory.strides.end());
    packed.memory.push_back(std::move(memory));
    return {};
  }

 private:
  static ArgumentMemory measure(const Parameter& parameter, const ArrayArgument& array) {
    const auto data = reinterpret_cast<uintptr_t>(array.data);
    ArgumentMemory memory{
        parameter.name,       0, data, data, data, array.element.size, array.shape, array.strides,
        parameter.is_restrict};
    if (memory.strides.empty()) memory.strides = contiguous_strides(array.shape, array.element.size, false);
    if (std::ranges::count(array.shape, 0) > 0) return memory;
    memory.end += array.element.size;
    for (size_t axis = 0; axis < array.shape.size(); ++axis) {
      (memory.strides[axis] < 0 ? memory.begin : memory.end) +=
          (array.shape[axis] - 1) * memory.strides[axis];
    }
    return memory;
  }

  static bool is_aligned(const ArgumentMemory& array, int64_t alignment) {
    uint64_t bits = array.data;
    for (size_t axis = 0; axis < array.shape.size(); ++axis)
      bits |= array.shape[axis] > 1 ? array.strides[axis] : 0;
    return array.begin == array.end || bits % alignment == 0;
  }
};

}  // namespace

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

Result<PackedArguments> prepare_launch(const KernelInfo& kernel, const Launch& launch,
                                       std::span<const Argument> arguments) {
  KIRC_CHECK(check_shape(kernel, launch));
  if (arguments.size() != kernel.parameters.size()) {
    return refusal(cat(quote(kernel.name), " takes ", counted(std::ssize(kernel.parameters), "argument"),
                       ", not ", arguments.size()));
  }
  Packer packer;
  for (size_t at = 0; at < arguments.size(); ++at)
    KIRC_CHECK(packer.add(kernel.parameters[at], arguments[at]));
  return std::move(packer.packed);
}

Result<const KernelInfo*> find_kernel(std::span<const KernelInfo> kernels, std::string_view name) {
  if (kernels.empty()) return refusal("the source has no kernel");
  if (name.empty() && kernels.size() == 1) return kernels.data();
  if (const auto found = std::ranges::find(kernels, name, &KernelInfo::name); found != kernels.end())
    return &*found;
  const auto name_of = [](const KernelInfo& kernel) { return std::string_view(kernel.name); };
  return refusal(name.empty() ? "there are several kernels; name one"
                              : cat("there is no kernel ", quote(name), did_you_mean(name, kernels, name_of)))
      .note("the kernels are " + join(kernels, ", ", name_of));
}

}  // namespace kirc
