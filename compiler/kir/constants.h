// Arithmetic at compile time. Literals are exact; typed constants behave as they would in a kernel.
#pragma once

#include <complex>
#include <optional>
#include <span>
#include <variant>

#include "compiler/kir/lexer.h"
#include "compiler/kir/operators.h"
#include "compiler/kir/types.h"

namespace kirc::kir {

using Integer = __int128;
using Complex = std::complex<double>;
// A float of any width is held as the double of the same value.
using Number = std::variant<bool, Integer, double, Complex>;

std::string to_text(const Number& number);

Result<Number> parse_number(const Token& token);

// The literal as a value of `type`. An error when the type cannot hold it.
Result<Number> adopt(const Number& literal, TypeRef type);

// What `type(number)` gives.
Number convert(const Number& number, TypeRef type);

// The same for a float and an integer type, under the rule `ptx_conversions`.
Integer convert_as_ptx(double real, TypeRef from, TypeRef to);

// What becomes of a result that its signed type cannot hold. A literal never wraps.
enum class Overflow : uint8_t { Fails, Wraps };

// The operands have `type`, except the right one of a shift or power, which may be any integer.
Result<Number> fold(UnaryOp op, const Number& operand, TypeRef type, Overflow overflow);
Result<Number> fold(BinaryOp op, const Number& left, const Number& right, TypeRef type, Overflow overflow);

// The value of a builtin on real arguments, for those that constants may use.
std::optional<Number> fold_builtin(std::string_view name, std::span<const Number> arguments);

}  // namespace kirc::kir
