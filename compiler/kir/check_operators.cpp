#include <limits>

#include "compiler/kir/checker_state.h"

namespace kirc::kir {
namespace {

// Higher constant powers use the library's loop, which multiplies in the same order.
constexpr Integer max_written_out_power = 64;

bool applies(BinaryOp op, TypeRef type) {
  if (is_comparison(op) && type->name.starts_with("matrix_") && type->is(TypeKind::Vector)) return false;
  const TypeRef lane = type->lane();
  const bool is_bool = lane->is(TypeKind::Bool);
  switch (op) {
    case BinaryOp::Or:
    case BinaryOp::And: return is_bool;
    case BinaryOp::Equal:
    case BinaryOp::NotEqual: return is_bool || lane->is_number();
    case BinaryOp::Less:
    case BinaryOp::LessEqual:
    case BinaryOp::Greater:
    case BinaryOp::GreaterEqual: return is_bool || lane->is_integer() || lane->is_float();
    case BinaryOp::BitOr:
    case BinaryOp::BitXor:
    case BinaryOp::BitAnd: return is_bool || lane->is_integer();
    case BinaryOp::ShiftLeft:
    case BinaryOp::ShiftRight: return lane->is_integer();
    case BinaryOp::Add:
    case BinaryOp::Subtract:
    case BinaryOp::Multiply: return lane->is_number();
    case BinaryOp::Divide: return lane->is_float() || lane->is_complex();
    case BinaryOp::FloorDivide:
    case BinaryOp::Modulo: return lane->is_integer() || type->is_float();
    case BinaryOp::Power: return type->is_number();
  }
  return false;
}

std::string does_not_apply(BinaryOp op, TypeRef type) {
  std::string_view hint;
  if (op == BinaryOp::Divide && type->lane()->is_integer())
    hint = "; use '//', or convert both operands to a float type";
  if (type->is(TypeKind::Bool)) hint = "; convert it to an integer first";
  if (type->is(TypeKind::Array)) hint = "; operators work on its elements";
  return cat(quote(spelling(op)), " does not apply to ", type->name, hint);
}

std::string_view library_function(BinaryOp op, TypeRef type) {
  if (type->is_float() && op == BinaryOp::FloorDivide) return "float_floor_divide";
  if (type->is_float() && op == BinaryOp::Modulo) return "float_modulo";
  if (type->is_complex() && op == BinaryOp::Divide) return "complex_divide";
  if (type->is_complex() && op == BinaryOp::Power) return "complex_power";
  return {};
}

}  // namespace

const Expr* Checker::folded(const Result<Number>& value, TypeRef type, Span span) {
  if (!value && context_.is_dead) return make(type, span, Constant{kir::convert(Integer{0}, type)});
  return value ? make(type, span, Constant{*value}) : fail(span, value.error().diagnostics[0].message);
}

const Expr* Checker::check_unary(const syntax::Unary& node, Span span, TypeRef hint) {
  const Expr* operand = check(*node.operand, node.op == UnaryOp::Not ? bool_type() : hint);
  if (node.op == UnaryOp::Not && operand->type->lane() != bool_type()) operand = coerce(operand, bool_type());
  // So that `x & ~3` works on an unsigned x.
  if (node.op == UnaryOp::Invert && operand->type->is(TypeKind::IntLiteral) && operand->integer() >= 0 &&
      hint != nullptr && hint->is_unsigned()) {
    operand = coerce(operand, hint);
  }
  if (operand->is_error()) return operand;
  const TypeRef lane = operand->type->lane();
  if (node.op != UnaryOp::Not && !(node.op == UnaryOp::Invert ? lane->is_integer() : lane->is_number())) {
    return fail(span, cat(quote(spelling(node.op)), " does not apply to ", operand->type->name,
                          lane->is(TypeKind::Bool) ? "; 'not' negates a bool" : ""));
  }
  if (const auto* constant = operand->as<Constant>())
    return folded(fold(node.op, constant->value, lane, overflow()), lane, span);
  return make(operand->type, span, Unary{node.op, operand});
}

const Expr* Checker::check_right_operand(BinaryOp op, const syntax::Expr& right, const Expr* left) {
  const bool is_count =
      is_shift(op) || (op == BinaryOp::Power && literal_kind(right) == TypeKind::IntLiteral);
  return check(right, is_count ? index_type() : left->type);
}

const Expr* Checker::check_binary(const syntax::Binary& node, Span span, TypeRef hint) {
  if (is_logical(node.op)) {
    const Expr* left = check_as(*node.left, bool_type());
    const bool is_decided = is_always(left, node.op == BinaryOp::Or);
    const bool was_dead = std::exchange(context_.is_dead, context_.is_dead || is_decided);
    const Expr* right = check_as(*node.right, bool_type());
    context_.is_dead = was_dead;
    return logical(node.op, left, right, span);
  }
  ExprList operands;
  if (is_shift(node.op) ||
      (node.op == BinaryOp::Power && literal_kind(*node.right) == TypeKind::IntLiteral)) {
    operands.push_back(check(*node.left, hint));
    operands.push_back(check_right_operand(node.op, *node.right, operands[0]));
  } else if (node.op == BinaryOp::Power && literal_kind(*node.left) && !literal_kind(*node.right)) {
    const Expr* exponent = check(*node.right, hint);
    operands = {check(*node.left, exponent->type->is_integer() ? hint : exponent->type), exponent};
  } else {
    const std::array both{node.left, node.right};
    // These mean something else on floats, so a float that waits for their result must not make them so.
    const bool is_integer_operator = node.op == BinaryOp::FloorDivide || node.op == BinaryOp::Modulo ||
                                     precedence(node.op) < Precedence::Shift;
    if (is_integer_operator && hint != nullptr && !hint->lane()->is_integer() &&
        joint_literal_kind(both) != TypeKind::FloatLiteral)
      hint = nullptr;
    const bool divides_literals =
        node.op == BinaryOp::Divide && joint_literal_kind(both) == TypeKind::IntLiteral;
    operands = check_together(both, divides_literals ? default_type(TypeKind::FloatLiteral, hint) : hint);
  }
  const Expr* result = binary(node.op, operands[0], operands[1], node.op_span, hint);
  return make(result->type, span, result->node);
}

const Expr* Checker::logical(BinaryOp op, const Expr* left, const Expr* right, Span span) {
  if (left->is_error() || right->is_error()) return invalid(span);
  if (left->as<Constant>() != nullptr && right->as<Constant>() != nullptr)
    return binary(op, left, right, span, nullptr);
  const Expr* decided = make(bool_type(), span, Constant{op == BinaryOp::Or});
  return make(bool_type(), span,
              op == BinaryOp::Or ? Conditional{left, decided, right} : Conditional{left, right, decided});
}

const Expr* Checker::check_comparison(const syntax::Comparison& chain, Span span) {
  ExprList operands = check_together(chain.operands, nullptr);
  // Each operand is evaluated once, in order, and only while the chain holds.
  std::vector<const Variable*> held(operands.size());
  ExprList values = operands;
  for (size_t at = 0; operands.size() > 2 && at + 1 < operands.size(); ++at) {
    if (operands[at]->as<Constant>() != nullptr) continue;
    operands[at] = settle(operands[at]);  // a tuple may hold literals, and a variable cannot
    held[at] = new_variable("", operands[at]->type, VariableKind::Let, operands[at]->span);
    values[at] = read(held[at], operands[at]->span);
  }
  const auto binding = [&](size_t at, const Expr* body) {
    return held[at] == nullptr ? body : make(body->type, span, Bind{held[at], operands[at], body});
  };
  const Expr* result = nullptr;
  for (size_t at = chain.ops.size(); at-- > 0;) {
    const Expr* link = binary(chain.ops[at], values[at], values[at + 1], chain.op_spans[at], nullptr);
    if (result != nullptr) {
      const bool has_lanes = link->type->is(TypeKind::Vector) || result->type->is(TypeKind::Vector);
      link = has_lanes ? binary(BinaryOp::BitAnd, link, result, span, nullptr)
                       : logical(BinaryOp::And, link, result, span);
    }
    result = binding(at + 1, link);
  }
  result = binding(0, result);
  return make(result->type, span, result->node);
}

const Expr* Checker::binary(BinaryOp op, const Expr* left, const Expr* right, Span op_span, TypeRef hint,
                            bool left_is_target) {
  if (left->is_error() || right->is_error()) return invalid(op_span);
  if (is_shift(op)) return shift(op, left, right, op_span, hint);
  if (op == BinaryOp::Power && right->type->is_integer() && left->type->is_number()) {
    return integer_power(left, right, op_span, hint);
  }
  ExprList operands{left, right};
  // A target's type is fixed, so an error must not advise converting to the right operand's.
  if (left_is_target && left->type->is_number() && right->type->is_scalar())
    operands[1] = coerce(right, left->type);
  if (op == BinaryOp::Divide && left->type->is(TypeKind::IntLiteral) &&
      right->type->is(TypeKind::IntLiteral)) {
    operands[0] = coerce(left, types_.of(TypeKind::FloatLiteral));
  }
  broadcast(operands);
  const TypeRef type = unify(operands, op_span, cat("the operands of ", quote(spelling(op))));
  if (type->is(TypeKind::Error)) return invalid(op_span);
  if (!applies(op, type)) return fail(op_span, does_not_apply(op, type));

  const TypeRef result = !is_comparison(op) ? type : type->is(TypeKind::Vector) ? mask_of(type) : bool_type();
  const auto* a = operands[0]->as<Constant>();
  const auto* b = operands[1]->as<Constant>();
  if (a != nullptr && b != nullptr)
    return folded(fold(op, a->value, b->value, type, overflow()), result, op_span);
  if (op == BinaryOp::Power && type->is_float())
    return build_builtin(find_builtin("pow")[0], type, operands, op_span);
  if (const std::string_view function = library_function(op, type); !function.empty()) {
    return call_library(function, type, operands, op_span);
  }
  return make(result, op_span, Binary{op, operands[0], operands[1]});
}

const Expr* Checker::shift(BinaryOp op, const Expr* left, const Expr* right, Span op_span, TypeRef hint) {
  if (!applies(op, left->type)) return fail(op_span, does_not_apply(op, left->type));
  if (!right->type->is_integer())
    return fail(right->span, cat("a shift count must be an integer, not ", right->type->name));
  const std::optional<Integer> value = left->integer();
  const std::optional<Integer> count = right->integer();
  if (count && *count < 0 && !context_.is_dead) return fail(right->span, "a shift count cannot be negative");
  if (value && count) return folded(fold(op, *value, *count, left->type, overflow()), left->type, op_span);
  if (left->type->is_literal()) {
    const TypeRef widest =
        value > std::numeric_limits<int64_t>::max() ? types_.of(Scalar::U64) : index_type();
    left = coerce(left, hint != nullptr && hint->is(TypeKind::Int) ? hint : widest);
  }
  return make(left->type, op_span, Binary{op, left, settle(right)});
}

const Expr* Checker::integer_power(const Expr* base, const Expr* exponent, Span op_span, TypeRef hint) {
  const std::optional<Integer> count = exponent->integer();
  if (const auto* constant = base->as<Constant>(); constant != nullptr && count) {
    // As in Python, 2 ** -1 is 0.5.
    if (*count < 0 && base->type->is(TypeKind::IntLiteral)) {
      return integer_power(coerce(base, types_.of(TypeKind::FloatLiteral)), exponent, op_span, hint);
    }
    return folded(fold(BinaryOp::Power, constant->value, *count, base->type, overflow()), base->type,
                  op_span);
  }
  if (base->type->is_literal()) base = coerce(base, default_type(base->type->kind, hint));
  exponent = settle(exponent);
  if (base->is_error() || exponent->is_error()) return invalid(op_span);
  if (count && *count >= 1 && *count <= max_written_out_power) {
    const Variable* held = new_variable("", base->type, VariableKind::Let, op_span);
    return make(base->type, op_span,
                Bind{held, base, repeated_product(read(held, op_span), static_cast<int>(*count), op_span)});
  }
  if (exponent->type->is_unsigned()) {
    return call_library("power_by_squaring", base->type, {base, convert(exponent, types_.of(Scalar::U64))},
                        op_span);
  }
  return call_library(base->type->is_integer() ? "integer_power" : "inexact_power", base->type,
                      {base, convert(exponent, index_type())}, op_span);
}

const Expr* Checker::repeated_product(const Expr* base, int count, Span span) {
  if (count == 1) return base;
  if (count % 2 == 1)
    return make(base->type, span, Binary{BinaryOp::Multiply, repeated_product(base, count - 1, span), base});
  const Variable* root = new_variable("", base->type, VariableKind::Let, span);
  const Expr* square = make(base->type, span, Binary{BinaryOp::Multiply, read(root, span), read(root, span)});
  return make(base->type, span, Bind{root, repeated_product(base, count / 2, span), square});
}

}  // namespace kirc::kir
