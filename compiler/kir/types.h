// KIR's types. Each exists once in its TypeTable, so pointers compare them.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "compiler/abi/scalars.h"

namespace kirc::kir {

enum class TypeKind : uint8_t {
  Error,  // of an expression that was already reported
  Void,
  Bool,
  Int,
  Float,
  Complex,
  IntLiteral,  // constants that have not yet met a context; the order is that of generality
  FloatLiteral,
  ComplexLiteral,
  Vector,  // also the matrix fragments
  Array,
  Tuple,
  Record,
};

constexpr size_t max_rank = 32;

struct Type;
using TypeRef = const Type*;

struct TypeMember {
  std::string_view name;
  TypeRef type;
  int64_t offset = 0;
};

struct ArrayForm {
  int rank = 1;
  Layout layout = Layout::C;     // never Fortran for one axis
  std::vector<int64_t> extents;  // empty unless the shape is fixed
  bool unaligned = false;        // a view into packed records
};

struct Type {
  TypeKind kind;
  std::string name;
  Scalar scalar = Scalar::Bool;
  int64_t size = 0;
  int64_t alignment = 1;
  TypeRef element = nullptr;  // of an array; a vector's lane; a complex number's part
  ArrayForm array;
  std::vector<TypeMember> members;  // of a tuple, record, vector or complex number

  bool is(TypeKind other) const { return kind == other; }
  bool is_scalar() const { return kind >= TypeKind::Bool && kind <= TypeKind::Complex; }
  bool is_literal() const { return kind >= TypeKind::IntLiteral && kind <= TypeKind::ComplexLiteral; }
  bool is_integer() const { return is(TypeKind::Int) || is(TypeKind::IntLiteral); }
  bool is_float() const { return is(TypeKind::Float) || is(TypeKind::FloatLiteral); }
  bool is_complex() const { return is(TypeKind::Complex) || is(TypeKind::ComplexLiteral); }
  bool is_number() const { return is_integer() || is_float() || is_complex(); }
  bool is_signed() const { return is(TypeKind::Int) && abi::is_signed(scalar); }
  bool is_unsigned() const { return is(TypeKind::Int) && abi::is_unsigned(scalar); }
  bool is_half() const { return is(TypeKind::Float) && size == 2; }
  bool is_fixed_array() const { return !array.extents.empty(); }
  // A vector of three lanes, or of bools. It is aligned as one lane is, and moves lane by lane.
  bool is_loose_vector() const { return is(TypeKind::Vector) && alignment == element->size; }
  // Whether an array or a record can hold it.
  bool is_storable() const { return is_scalar() || is(TypeKind::Vector) || is(TypeKind::Record); }
  // A kernel's own arrays can also hold a tuple of those, which then has a record's layout.
  bool can_be_element() const { return is_storable() || (is(TypeKind::Tuple) && size > 0); }
  int bits() const { return static_cast<int>(size * 8); }
  TypeRef lane() const { return is(TypeKind::Vector) ? element : this; }
};

class TypeTable {
 public:
  TypeTable();
  TypeTable(const TypeTable&) = delete;

  TypeRef of(Scalar scalar) const { return &types_[static_cast<size_t>(scalar)]; }
  // Error, Void or one of the literal kinds.
  TypeRef of(TypeKind kind) const { return singletons_.at(kind); }
  // A scalar, vector or matrix type; null for any other name.
  TypeRef named(std::string_view name);
  // For suggestions.
  static std::vector<std::string_view> common_names();

  TypeRef array(TypeRef element, ArrayForm form);
  TypeRef tuple(const std::vector<TypeRef>& members);
  // Lays the fields out as NumPy does with align=True, or when packed with align=False.
  TypeRef record(std::string_view name, std::vector<TypeMember> fields, bool packed);

 private:
  TypeRef vector(std::string_view name, TypeRef lane, int lanes);
  TypeRef intern(const std::string& key, Type type);

  std::deque<Type> types_;
  std::map<TypeKind, TypeRef> singletons_;
  std::map<std::string, TypeRef, std::less<>> by_key_;
};

// Whether a value of type `from` can be seen as the array `to`, which forgets part of what is known.
bool can_view_as(TypeRef from, TypeRef to);

// Whether the type is, or a tuple holds, an array.
bool holds_array(TypeRef type);

kirc::Type to_public(TypeRef type);

}  // namespace kirc::kir
