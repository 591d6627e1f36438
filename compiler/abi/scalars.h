// The scalar types. Whatever needs to know a type's kind, size or name reads its row here.
//
// This folder's headers need no linking, because the Python extension includes them too.
#pragma once

#include <algorithm>
#include <array>

#include "kirc/types.h"

namespace kirc::abi {

enum class ScalarKind : uint8_t { Bool, Signed, Unsigned, Float, Complex };

struct ScalarRow {
  Scalar scalar;
  std::string_view name;  // in KIR
  ScalarKind kind;
  int64_t size;
  Scalar part;                // of a complex number; any other type is its own part
  std::string_view dtype;     // in NumPy and PyTorch
  std::string_view npy_code;  // in a .npy file, without the byte order
};

// Packages and the C interface hold the numbers of `Scalar`, so a new type goes last.
inline constexpr auto scalars = [] {
  using enum Scalar;
  using Kind = ScalarKind;
  return std::to_array<ScalarRow>({
      {Bool, "bool", Kind::Bool, 1, Bool, "bool", "b1"},
      {I8, "i8", Kind::Signed, 1, I8, "int8", "i1"},
      {I16, "i16", Kind::Signed, 2, I16, "int16", "i2"},
      {I32, "i32", Kind::Signed, 4, I32, "int32", "i4"},
      {I64, "i64", Kind::Signed, 8, I64, "int64", "i8"},
      {U8, "u8", Kind::Unsigned, 1, U8, "uint8", "u1"},
      {U16, "u16", Kind::Unsigned, 2, U16, "uint16", "u2"},
      {U32, "u32", Kind::Unsigned, 4, U32, "uint32", "u4"},
      {U64, "u64", Kind::Unsigned, 8, U64, "uint64", "u8"},
      {F16, "f16", Kind::Float, 2, F16, "float16", "f2"},
      {BF16, "bf16", Kind::Float, 2, BF16, "bfloat16", "V2"},
      {F32, "f32", Kind::Float, 4, F32, "float32", "f4"},
      {F64, "f64", Kind::Float, 8, F64, "float64", "f8"},
      {C64, "c64", Kind::Complex, 8, F32, "complex64", "c8"},
      {C128, "c128", Kind::Complex, 16, F64, "complex128", "c16"},
  });
}();

constexpr const ScalarRow& row_of(Scalar scalar) { return scalars[static_cast<size_t>(scalar)]; }

static_assert(scalars.size() == scalar_count &&
                  std::ranges::all_of(scalars,
                                      [](const ScalarRow& row) { return &row_of(row.scalar) == &row; }),
              "each Scalar needs a row, at the index of its number");

// As in find_scalar(&ScalarRow::dtype, "float32").
constexpr std::optional<Scalar> find_scalar(std::string_view ScalarRow::* column, std::string_view text) {
  const auto* row = std::ranges::find(scalars, text, column);
  return row != scalars.end() ? std::optional(row->scalar) : std::nullopt;
}

constexpr ScalarKind kind_of(Scalar scalar) { return row_of(scalar).kind; }
constexpr bool is_signed(Scalar scalar) { return kind_of(scalar) == ScalarKind::Signed; }
constexpr bool is_unsigned(Scalar scalar) { return kind_of(scalar) == ScalarKind::Unsigned; }
constexpr bool is_integer(Scalar scalar) { return is_signed(scalar) || is_unsigned(scalar); }
constexpr bool is_float(Scalar scalar) { return kind_of(scalar) == ScalarKind::Float; }
constexpr bool is_complex(Scalar scalar) { return kind_of(scalar) == ScalarKind::Complex; }
constexpr bool is_bool_or_integer(Scalar scalar) { return !is_float(scalar) && !is_complex(scalar); }
constexpr Scalar part_of(Scalar scalar) { return row_of(scalar).part; }
constexpr int part_count(Scalar scalar) { return is_complex(scalar) ? 2 : 1; }

}  // namespace kirc::abi
