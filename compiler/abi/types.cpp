#include "kirc/types.h"

#include <algorithm>

#include "compiler/abi/scalars.h"

namespace kirc {

std::string_view name_of(Scalar scalar) { return abi::row_of(scalar).name; }

int64_t size_of(Scalar scalar) { return abi::row_of(scalar).size; }

Type Type::of(Scalar scalar) {
  return {.name = std::string(name_of(scalar)),
          .scalar = scalar,
          .size = size_of(scalar),
          .alignment = size_of(abi::part_of(scalar))};
}

const Type& Type::element() const { return members.front().type; }

bool same_representation(const Type& a, const Type& b) {
  return a.kind == b.kind && a.scalar == b.scalar && a.lanes == b.lanes && a.size == b.size &&
         a.extents == b.extents &&
         std::ranges::equal(a.members, b.members, [](const Member& x, const Member& y) {
           return x.name == y.name && x.offset == y.offset && same_representation(x.type, y.type);
         });
}

}  // namespace kirc
