#include "compiler/kir/constants.h"

#include <llvm/ADT/APFloat.h>
#include <llvm/ADT/APInt.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "compiler/support/overloaded.h"
#include "compiler/support/text.h"

namespace kirc::kir {
namespace {

constexpr int literal_bits = 128;

Error failure(std::string message) { return {ErrorKind::Input, std::move(message)}; }

llvm::APInt to_apint(Integer value) {
  return {literal_bits, {static_cast<uint64_t>(value), static_cast<uint64_t>(value >> 64)}};
}

Integer min_of(TypeRef type) { return type->is_signed() ? -(Integer{1} << (type->bits() - 1)) : 0; }
Integer max_of(TypeRef type) { return (Integer{1} << (type->bits() - (type->is_signed() ? 1 : 0))) - 1; }
bool fits(Integer value, TypeRef type) {
  return type->is_literal() || (value >= min_of(type) && value <= max_of(type));
}

Integer wrap(Integer value, TypeRef type) {
  const Integer modulus = Integer{1} << type->bits();
  const Integer low = value & (modulus - 1);
  return low > max_of(type) ? low - modulus : low;
}

const llvm::fltSemantics& semantics_of(TypeRef type) {
  if (type->is_literal() || type->size == 8) return llvm::APFloat::IEEEdouble();
  if (type->size == 4) return llvm::APFloat::IEEEsingle();
  return type->scalar == Scalar::F16 ? llvm::APFloat::IEEEhalf() : llvm::APFloat::BFloat();
}

double to_float(const Number& number, TypeRef type) {
  constexpr auto nearest = llvm::APFloat::rmNearestTiesToEven;
  if (const auto* real = std::get_if<double>(&number)) {
    llvm::APFloat value(*real);
    bool loses_precision = false;
    value.convert(semantics_of(type), nearest, &loses_precision);
    return value.convertToDouble();
  }
  llvm::APFloat value(semantics_of(type));
  const auto* flag = std::get_if<bool>(&number);
  value.convertFromAPInt(to_apint(flag != nullptr ? Integer{*flag} : std::get<Integer>(number)), true,
                         nearest);
  return value.convertToDouble();
}

Integer saturate(double real, Integer least, Integer most) {
  constexpr double beyond_all = 1e30;
  return std::clamp(static_cast<Integer>(std::clamp(real, -beyond_all, beyond_all)), least, most);
}

Integer to_integer(const Number& number, TypeRef type) {
  if (const auto* flag = std::get_if<bool>(&number)) return *flag ? 1 : 0;
  if (const auto* integer = std::get_if<Integer>(&number))
    return type->is_literal() ? *integer : wrap(*integer, type);
  const double real = std::get<double>(number);
  return std::isnan(real) ? 0 : saturate(real, min_of(type), max_of(type));
}

bool is_infinite(const Number& number) {
  const auto* real = std::get_if<double>(&number);
  const auto* pair = std::get_if<Complex>(&number);
  return (real != nullptr && std::isinf(*real)) ||
         (pair != nullptr && (std::isinf(pair->real()) || std::isinf(pair->imag())));
}

// `value` is right in its low 128 bits.
Result<Number> checked(Integer value, bool overflowed, TypeRef type, Overflow overflow) {
  if (type->is_unsigned() || (type->is_signed() && overflow == Overflow::Wraps))
    return Number(wrap(value, type));
  if (!overflowed && fits(value, type)) return Number(value);
  return failure(type->is_literal() ? cat("this constant needs more than ", literal_bits, " bits")
                                    : cat("this constant overflows ", type->name));
}

Result<Number> integer_power(Integer base, Integer exponent, TypeRef type, Overflow overflow) {
  if (exponent < 0) {
    if (base == 1 || base == -1) return Number((exponent & 1) != 0 ? base : Integer{1});
    return Number(Integer{0});
  }
  Integer result = 1;
  bool overflowed = false;
  for (; exponent > 0; exponent >>= 1) {
    if ((exponent & 1) != 0) overflowed |= __builtin_mul_overflow(result, base, &result);
    if (exponent > 1) overflowed |= __builtin_mul_overflow(base, base, &base);
  }
  return checked(result, overflowed, type, overflow);
}

Result<Number> shift(BinaryOp op, Integer value, Integer count, TypeRef type) {
  const int width = type->is_literal() ? literal_bits - 1 : type->bits();
  const bool too_far = count < 0 || count >= width;
  if (op == BinaryOp::ShiftRight)
    return Number(value >> (too_far ? literal_bits - 1 : static_cast<int>(count)));
  const Integer shifted = too_far ? 0 : value << static_cast<int>(count);
  if (!type->is_literal()) return Number(wrap(shifted, type));
  return checked(shifted, too_far ? value != 0 : shifted >> static_cast<int>(count) != value, type,
                 Overflow::Fails);
}

Result<Number> fold_integers(BinaryOp op, Integer a, Integer b, TypeRef type, Overflow overflow) {
  Integer result = 0;
  bool overflowed = false;
  switch (op) {
    case BinaryOp::Add: overflowed = __builtin_add_overflow(a, b, &result); break;
    case BinaryOp::Subtract: overflowed = __builtin_sub_overflow(a, b, &result); break;
    case BinaryOp::Multiply: overflowed = __builtin_mul_overflow(a, b, &result); break;
    case BinaryOp::FloorDivide:
      if (b == -1) return fold_integers(BinaryOp::Subtract, 0, a, type, overflow);
      if (b != 0) result = (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
      break;
    case BinaryOp::Modulo:
      if (b != 0 && b != -1) result = (a % b) + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
      break;
    case BinaryOp::BitAnd: result = a & b; break;
    case BinaryOp::BitOr: result = a | b; break;
    case BinaryOp::BitXor: result = a ^ b; break;
    case BinaryOp::Power: return integer_power(a, b, type, overflow);
    default: return shift(op, a, b, type);
  }
  return checked(result, overflowed, type, overflow);
}

// Python's divmod, with NumPy's results for a zero divisor.
std::pair<double, double> divmod(double a, double b) {
  double remainder = std::fmod(a, b);
  if (b == 0) return {a / b, remainder};
  double quotient = (a - remainder) / b;
  if (remainder != 0 && (b < 0) != (remainder < 0)) {
    remainder += b;
    quotient -= 1;
  }
  return {quotient == 0 ? std::copysign(0.0, a / b) : std::round(quotient),
          remainder == 0 ? std::copysign(0.0, b) : remainder};
}

Complex complex_power(Complex base, Complex exponent) {
  constexpr double most_multiplications = 100;
  const double count = std::abs(exponent.real());
  if (exponent.imag() != 0 || count != std::floor(count) || count > most_multiplications)
    return std::pow(base, exponent);
  Complex result = 1;
  for (int done = 0; done < static_cast<int>(count); ++done) result *= base;
  return exponent.real() < 0 ? 1.0 / result : result;
}

template <class Value>
Value fold_inexact(BinaryOp op, Value a, Value b) {
  switch (op) {
    case BinaryOp::Add: return a + b;
    case BinaryOp::Subtract: return a - b;
    case BinaryOp::Multiply: return a * b;
    case BinaryOp::Divide: return a / b;
    default: break;
  }
  if constexpr (std::is_same_v<Value, Complex>) {
    return complex_power(a, b);
  } else {
    if (op == BinaryOp::Power) return std::pow(a, b);
    return op == BinaryOp::Modulo ? divmod(a, b).second : divmod(a, b).first;
  }
}

bool compare(BinaryOp op, const Number& left, const Number& right) {
  if (op == BinaryOp::Equal || op == BinaryOp::NotEqual) return (left == right) == (op == BinaryOp::Equal);
  if (op == BinaryOp::Greater) return compare(BinaryOp::Less, right, left);
  if (op == BinaryOp::GreaterEqual) return compare(BinaryOp::LessEqual, right, left);
  if (op == BinaryOp::LessEqual && left == right) return true;
  return std::visit(Overloaded{[](const Complex&) { return false; },
                               [&]<class Value>(const Value& a) { return a < std::get<Value>(right); }},
                    left);
}

std::string float_text(double value) {
  std::array<char, 32> buffer{};
  std::string text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), value).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

}  // namespace

std::string to_text(const Number& number) {
  return std::visit(
      Overloaded{
          [](bool flag) { return cat(flag ? "true" : "false"); },
          [](Integer value) { return llvm::toString(to_apint(value), 10, /*Signed=*/true); },
          [](double value) { return float_text(value); },
          [](Complex value) { return cat(float_text(value.real()), " + ", float_text(value.imag()), 'j'); },
      },
      number);
}

Result<Number> parse_number(const Token& token) {
  if (token.kind == TokenKind::Keyword) return Number(token.text == "true");
  if (token.text.starts_with('\'')) return Number(Integer{character_code(token.text).value_or(0)});
  std::string text(token.text);
  std::erase_if(text, [](char c) { return c == '_' || llvm::toLower(c) == 'j'; });
  if (token.kind == TokenKind::Integer) {
    llvm::APInt value;
    if (text.size() > literal_bits + 2 ||
        llvm::StringRef(llvm::StringRef(text).lower()).getAsInteger(0, value) ||
        value.getActiveBits() >= literal_bits) {
      return failure(cat("this integer needs more than ", literal_bits, " bits"));
    }
    value = value.zextOrTrunc(literal_bits);
    return Number((Integer{value.extractBitsAsZExtValue(64, 64)} << 64) |
                  value.extractBitsAsZExtValue(64, 0));
  }
  double value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) {
    return failure("this number is outside the range of f64");
  }
  return token.kind == TokenKind::Imaginary ? Number(Complex(0, value)) : Number(value);
}

Result<Number> adopt(const Number& literal, TypeRef type) {
  if (type->is_integer()) {
    if (fits(std::get<Integer>(literal), type)) return literal;
    return failure(cat(to_text(literal), " does not fit in ", type->name, ", which holds ",
                       to_text(Number(min_of(type))), " to ", to_text(Number(max_of(type)))));
  }
  const Number value = convert(literal, type);
  if (is_infinite(value) && !is_infinite(literal))
    return failure(cat(to_text(literal), " is too large for ", type->name));
  return value;
}

Number convert(const Number& number, TypeRef type) {
  if (type->is(TypeKind::Bool))
    return std::visit([]<class Value>(const Value& value) { return value != Value{}; }, number);
  if (type->is_integer()) return to_integer(number, type);
  if (type->is_float()) return to_float(number, type);
  const TypeRef part = type->is_literal() ? type : type->element;
  if (const auto* pair = std::get_if<Complex>(&number)) {
    return Complex(to_float(pair->real(), part), to_float(pair->imag(), part));
  }
  return Complex(to_float(number, part));
}

Integer convert_as_ptx(double real, TypeRef from, TypeRef to) {
  const Integer sign_bit = Integer{1} << (std::max(to->bits(), 16) - 1);
  if (std::isnan(real))
    return wrap(from->is_literal() || from->size == 8 || to->size == 8 ? sign_bit : 0, to);
  return wrap(
      to->is_signed() ? saturate(real, -sign_bit, sign_bit - 1) : saturate(real, 0, (2 * sign_bit) - 1), to);
}

Result<Number> fold(UnaryOp op, const Number& operand, TypeRef type, Overflow overflow) {
  if (op == UnaryOp::Plus) return operand;
  return std::visit(Overloaded{
                        [](bool flag) -> Result<Number> { return Number(!flag); },
                        [&](Integer value) {
                          return op == UnaryOp::Invert
                                     ? checked(~value, false, type, overflow)
                                     : fold_integers(BinaryOp::Subtract, 0, value, type, overflow);
                        },
                        [](auto value) -> Result<Number> { return Number(-value); },
                    },
                    operand);
}

Result<Number> fold(BinaryOp op, const Number& left, const Number& right, TypeRef type, Overflow overflow) {
  if (is_comparison(op)) return Number(compare(op, left, right));
  return std::visit(
      Overloaded{
          [&](bool a) -> Result<Number> {
            const bool b = std::get<bool>(right);
            return Number(op == BinaryOp::BitXor ? a != b : op == BinaryOp::BitAnd ? a && b : a || b);
          },
          [&](Integer a) { return fold_integers(op, a, std::get<Integer>(right), type, overflow); },
          [&]<class Value>(Value a) -> Result<Number> {
            const auto* exponent = std::get_if<Integer>(&right);
            const Value b =
                exponent != nullptr ? Value(static_cast<double>(*exponent)) : std::get<Value>(right);
            return convert(fold_inexact(op, a, b), type);
          },
      },
      left);
}

std::optional<Number> fold_builtin(std::string_view name, std::span<const Number> arguments) {
  if (arguments.empty()) return std::nullopt;
  const auto* integer = std::get_if<Integer>(arguments.data());
  const auto* real = std::get_if<double>(arguments.data());
  if (integer == nullptr && real == nullptr) return std::nullopt;
  if (name == "min" || name == "max") {
    Number best = arguments[0];
    for (const Number& next : arguments) {
      const bool best_is_nan = compare(BinaryOp::NotEqual, best, best);
      const auto* zero = std::get_if<double>(&next);
      const bool wins_tie = next == best && zero != nullptr && std::signbit(*zero) == (name == "min");
      if (best_is_nan || wins_tie || compare(name == "min" ? BinaryOp::Less : BinaryOp::Greater, next, best))
        best = next;
    }
    return best;
  }
  if (arguments.size() != 1) return std::nullopt;
  if (integer != nullptr) {
    Integer negated = 0;
    if (name != "abs" || __builtin_sub_overflow(Integer{0}, *integer, &negated)) return std::nullopt;
    return std::max(*integer, negated);
  }
  using Row = std::pair<std::string_view, double (*)(double)>;
  static constexpr auto functions = std::to_array<Row>({
      {"abs", ::fabs},
      {"fabs", ::fabs},
      {"sqrt", ::sqrt},
      {"floor", ::floor},
      {"ceil", ::ceil},
      {"trunc", ::trunc},
      {"round", ::roundeven},
      {"exp", ::exp},
      {"exp2", ::exp2},
      {"log", ::log},
      {"log2", ::log2},
      {"log10", ::log10},
      {"sin", ::sin},
      {"cos", ::cos},
      {"tan", ::tan},
      {"atan", ::atan},
  });
  const auto* row = std::ranges::find(functions, name, &Row::first);
  return row == functions.end() ? std::nullopt : std::optional<Number>(row->second(*real));
}

}  // namespace kirc::kir
