#include "kirc/types.h"

#include <algorithm>

namespace kirc {
namespace {

struct ScalarRow {
  std::string_view name;
  int64_t size;
};

constexpr std::array<ScalarRow, scalar_count> scalars{{
    {"bool", 1},
    {"i8", 1},
    {"i16", 2},
    {"i32", 4},
    {"i64", 8},
    {"u8", 1},
    {"u16", 2},
    {"u32", 4},
    {"u64", 8},
    {"f16", 2},
    {"bf16", 2},
    {"f32", 4},
    {"f64", 8},
    {"c64", 8},
    {"c128", 16},
}};

}  // namespace

std::string_view name_of(Scalar scalar) { return scalars[static_cast<size_t>(scalar)].name; }

int64_t size_of(Scalar scalar) { return scalars[static_cast<size_t>(scalar)].size; }

Type Type::of(Scalar scalar) {
  const bool is_complex = scalar == Scalar::C64 || scalar == Scalar::C128;
  return {.name = std::string(name_of(scalar)),
          .scalar = scalar,
          .size = size_of(scalar),
          .alignment = size_of(scalar) / (is_complex ? 2 : 1)};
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
