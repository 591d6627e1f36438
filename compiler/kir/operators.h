// The operators, with Python's precedence.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace kirc::kir {

enum class UnaryOp : uint8_t { Negate, Plus, Invert, Not };

enum class BinaryOp : uint8_t {
  Or,
  And,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  BitOr,
  BitXor,
  BitAnd,
  ShiftLeft,
  ShiftRight,
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Modulo,
  Power,
};

// Loosest first.
enum class Precedence : uint8_t {
  Or,
  And,
  Not,
  Compare,
  BitOr,
  BitXor,
  BitAnd,
  Shift,
  Sum,
  Product,
  Sign,
  Power
};

struct BinaryOperator {
  std::string_view text;
  Precedence precedence;
};

// In the order of BinaryOp.
constexpr auto binary_operators = std::to_array<BinaryOperator>({
    {"or", Precedence::Or},      {"and", Precedence::And},    {"==", Precedence::Compare},
    {"!=", Precedence::Compare}, {"<", Precedence::Compare},  {"<=", Precedence::Compare},
    {">", Precedence::Compare},  {">=", Precedence::Compare}, {"|", Precedence::BitOr},
    {"^", Precedence::BitXor},   {"&", Precedence::BitAnd},   {"<<", Precedence::Shift},
    {">>", Precedence::Shift},   {"+", Precedence::Sum},      {"-", Precedence::Sum},
    {"*", Precedence::Product},  {"/", Precedence::Product},  {"//", Precedence::Product},
    {"%", Precedence::Product},  {"**", Precedence::Power},
});

// In the order of UnaryOp.
constexpr auto unary_operators = std::to_array<std::string_view>({"-", "+", "~", "not"});

constexpr std::string_view spelling(BinaryOp op) { return binary_operators[static_cast<size_t>(op)].text; }
constexpr std::string_view spelling(UnaryOp op) { return unary_operators[static_cast<size_t>(op)]; }
constexpr Precedence precedence(BinaryOp op) { return binary_operators[static_cast<size_t>(op)].precedence; }
constexpr bool is_comparison(BinaryOp op) { return precedence(op) == Precedence::Compare; }
constexpr bool is_shift(BinaryOp op) { return precedence(op) == Precedence::Shift; }
constexpr bool is_logical(BinaryOp op) { return op == BinaryOp::And || op == BinaryOp::Or; }

}  // namespace kirc::kir
