// Python objects as the arguments of one launch.
#pragma once

#include <forward_list>
#include <memory_resource>

#include "python/native/arrays.h"

namespace kirc::python {

class Arguments {
 public:
  struct ArrayArgument {
    const Parameter* parameter;
    ArgumentView* view;
    ForeignArray* array;
    ArrayUse use;
  };

  Arguments(const KernelInfo& kernel, const nb::args& given);
  Arguments(const Arguments&) = delete;

  std::span<const ArgumentView> views() const { return views_; }
  std::span<const ArrayArgument> arrays() const { return arrays_; }

 private:
  void convert(const Type& type, nb::handle value, ArgumentView& view);
  void convert_scalars(const Type& type, nb::handle value, ArgumentView& view);
  void convert_for_c(const Type& type, nb::handle value, ArgumentView& view);
  void convert_pointer(const Type& type, nb::handle value, ArgumentView& view);
  ForeignArray* read_array(const Type& type, nb::handle value, ArgumentView& view);
  void settle_element(const Type& type, ForeignArray& array, ArgumentView& view);
  [[noreturn]] void refuse(const Type& type, const std::string& given) const;

  // Most launches allocate nothing.
  std::array<std::byte, 8192> space_;
  std::pmr::monotonic_buffer_resource memory_{space_.data(), space_.size()};
  std::pmr::polymorphic_allocator<> allocator_{&memory_};

  ArrayReader reader_;
  const Parameter* parameter_ = nullptr;  // the one being converted
  std::span<ArgumentView> views_;
  std::pmr::vector<ArrayArgument> arrays_{allocator_};
  std::pmr::forward_list<ForeignArray> foreign_{allocator_};
};

}  // namespace kirc::python
