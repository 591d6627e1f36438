#include "compiler/kir/types.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <bit>

#include "compiler/support/text.h"

namespace kirc::kir {
namespace {

constexpr int64_t max_vector_bytes = 16;

// One lane's share of a 16 x 16 matrix. Operands hold two 16-bit elements in each u32.
struct MatrixRow {
  std::string_view name;
  Scalar lane;
  int lanes;
};
constexpr auto matrices = std::to_array<MatrixRow>({
    {"matrix_a_f16", Scalar::U32, 4},
    {"matrix_b_f16", Scalar::U32, 4},
    {"matrix_a_bf16", Scalar::U32, 4},
    {"matrix_b_bf16", Scalar::U32, 4},
    {"matrix_f32", Scalar::F32, 8},
});

TypeKind type_kind_of(Scalar scalar) {
  if (scalar == Scalar::Bool) return TypeKind::Bool;
  if (abi::is_integer(scalar)) return TypeKind::Int;
  return abi::is_float(scalar) ? TypeKind::Float : TypeKind::Complex;
}

std::string identity(TypeRef type) { return std::to_string(reinterpret_cast<uintptr_t>(type)); }

// Deeply nested tuples would otherwise have names of exponential length.
std::string shortened(std::string name) {
  constexpr size_t longest = 200;
  return name.size() <= longest ? std::move(name) : name.substr(0, longest) + "...";
}

void lay_out(Type& type, bool packed) {
  for (TypeMember& member : type.members) {
    const int64_t alignment = packed ? 1 : member.type->alignment;
    member.offset = llvm::alignTo(type.size, alignment);
    type.size = member.offset + member.type->size;
    type.alignment = std::max(type.alignment, alignment);
  }
  type.size = llvm::alignTo(type.size, type.alignment);
}

std::string axes_text(const ArrayForm& form) {
  if (!form.extents.empty()) return join(form.extents, ", ");
  std::vector<std::string_view> axes(form.rank, ":");
  if (form.layout == Layout::C) axes.back() = "::1";
  if (form.layout == Layout::Fortran) axes.front() = "::1";
  return join(axes, ", ");
}

}  // namespace

TypeTable::TypeTable() {
  for (const abi::ScalarRow& row : abi::scalars) {
    const kirc::Type scalar = kirc::Type::of(row.scalar);
    intern(scalar.name, {type_kind_of(row.scalar), scalar.name, row.scalar, scalar.size, scalar.alignment});
  }
  for (Type& type : types_) {
    if (!type.is(TypeKind::Complex)) continue;
    type.element = of(abi::part_of(type.scalar));
    type.members = {{"real", type.element, 0}, {"imag", type.element, type.element->size}};
  }
  for (const auto& [kind, name] : {std::pair(TypeKind::Error, "<error>"),
                                   {TypeKind::Void, "no value"},
                                   {TypeKind::IntLiteral, "integer literal"},
                                   {TypeKind::FloatLiteral, "float literal"},
                                   {TypeKind::ComplexLiteral, "complex literal"}}) {
    singletons_[kind] = &types_.emplace_back(Type{kind, name});
  }
}

TypeRef TypeTable::intern(const std::string& key, Type type) {
  auto [entry, is_new] = by_key_.try_emplace(key);
  if (is_new) entry->second = &types_.emplace_back(std::move(type));
  return entry->second;
}

TypeRef TypeTable::named(std::string_view name) {
  if (const auto known = by_key_.find(name); known != by_key_.end()) return known->second;
  if (const auto* matrix = std::ranges::find(matrices, name, &MatrixRow::name); matrix != matrices.end()) {
    return vector(name, of(matrix->lane), matrix->lanes);
  }
  const auto [lane_name, count] = llvm::StringRef(name).rsplit('x');
  const auto lane = by_key_.find(std::string_view(lane_name));
  unsigned lanes = 0;
  if (lane == by_key_.end() || count.starts_with('0') || count.getAsInteger(10, lanes)) return nullptr;
  const bool is_lane = lane->second->is_scalar() && !lane->second->is_complex();
  if (!is_lane || lanes < 2 || (lanes != 3 && !std::has_single_bit(lanes)) ||
      lanes * lane->second->size > max_vector_bytes) {
    return nullptr;
  }
  return vector(name, lane->second, static_cast<int>(lanes));
}

std::vector<std::string_view> TypeTable::common_names() {
  std::vector<std::string_view> names{"f32x2", "f32x4", "f32x3", "f64x2", "i32x4", "u32x4", "f16x2", "f16x8"};
  for (const abi::ScalarRow& row : abi::scalars) names.push_back(row.name);
  for (const MatrixRow& matrix : matrices) names.push_back(matrix.name);
  return names;
}

TypeRef TypeTable::vector(std::string_view name, TypeRef lane, int lanes) {
  constexpr std::string_view lane_names = "xyzw";
  const int64_t size = lane->size * lanes;
  const int64_t alignment =
      lanes == 3 || lane->is(TypeKind::Bool) ? lane->size : std::min(size, max_vector_bytes);
  Type type{TypeKind::Vector, std::string(name), lane->scalar, size, alignment, lane};
  for (size_t index = 0; std::cmp_less(index, lanes); ++index) {
    type.members.push_back({lane_names.substr(std::min(index, lane_names.size()), 1), lane,
                            static_cast<int64_t>(index) * lane->size});
  }
  return intern(std::string(name), std::move(type));
}

TypeRef TypeTable::array(TypeRef element, ArrayForm form) {
  if (form.rank == 1 && form.layout == Layout::Fortran) form.layout = Layout::C;
  form.unaligned &= element->alignment > 1;
  const std::string_view prefix = form.unaligned ? "unaligned " : "";
  const std::string axes = cat('[', axes_text(form), ']');
  int64_t size = form.extents.empty() ? 0 : element->size;
  for (const int64_t extent : form.extents) size *= extent;
  return intern(cat(prefix, identity(element), axes), {.kind = TypeKind::Array,
                                                       .name = cat(prefix, element->name, axes),
                                                       .size = size,
                                                       .alignment = form.unaligned ? 1 : element->alignment,
                                                       .element = element,
                                                       .array = std::move(form)});
}

TypeRef TypeTable::tuple(const std::vector<TypeRef>& members) {
  const std::string names = join(members, ", ", [](TypeRef member) { return member->name; });
  Type type{TypeKind::Tuple, shortened(cat('(', names, members.size() == 1 ? ",)" : ")"))};
  for (const TypeRef member : members) type.members.push_back({"", member});
  if (std::ranges::all_of(members, &Type::can_be_element)) lay_out(type, /*packed=*/false);
  return intern(cat('(', join(members, ",", identity)), std::move(type));
}

TypeRef TypeTable::record(std::string_view name, std::vector<TypeMember> fields, bool packed) {
  Type type{.kind = TypeKind::Record, .name = std::string(name), .members = std::move(fields)};
  lay_out(type, packed);
  return &types_.emplace_back(std::move(type));
}

bool can_view_as(TypeRef from, TypeRef to) {
  if (!from->is(TypeKind::Array) || !to->is(TypeKind::Array)) return false;
  const ArrayForm& have = from->array;
  const ArrayForm& want = to->array;
  return from->element == to->element && have.rank == want.rank && (want.unaligned || !have.unaligned) &&
         (want.layout == Layout::Any || want.layout == have.layout) &&
         (want.extents.empty() || want.extents == have.extents);
}

bool holds_array(TypeRef type) {
  return type->is(TypeKind::Array) ||
         (type->is(TypeKind::Tuple) && std::ranges::any_of(type->members, holds_array, &TypeMember::type));
}

kirc::Type to_public(TypeRef type) {
  using Kind = kirc::Type::Kind;
  kirc::Type result{
      .name = type->name, .scalar = type->scalar, .size = type->size, .alignment = type->alignment};
  if (type->is(TypeKind::Vector)) {
    result.kind = Kind::Vector;
    result.lanes = static_cast<int>(type->members.size());
  } else if (type->is(TypeKind::Array)) {
    result.kind = Kind::Array;
    result.rank = type->array.rank;
    result.layout = type->array.layout;
    result.extents = type->array.extents;
    result.members.push_back({"", to_public(type->element)});
  } else if (type->is(TypeKind::Tuple)) {
    // A host passes the members one by one, so it sees no layout.
    result = {.kind = Kind::Tuple, .name = type->name};
    for (const TypeMember& member : type->members) result.members.push_back({"", to_public(member.type)});
  } else if (!type->is_scalar()) {
    result.kind = Kind::Record;
    for (const TypeMember& member : type->members) {
      result.members.push_back({std::string(member.name), to_public(member.type), member.offset});
    }
  }
  return result;
}

}  // namespace kirc::kir
