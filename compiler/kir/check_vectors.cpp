// What vectors do beyond the operators: scalars that fill their lanes, and builtins on and across lanes.
#include <algorithm>

#include "compiler/kir/checker_state.h"

namespace kirc::kir {
namespace {

bool is_vector(const Expr* expr) { return expr->type->is(TypeKind::Vector); }

// Such a builtin is a function of numbers alone, so it means the same for each lane.
bool works_on_lanes(const Signature& signature) {
  const auto is_lane = [](std::string_view type) { return type == "T" || type == "bool"; };
  return signature.results.size() == 1 && is_lane(signature.results[0]) &&
         std::ranges::all_of(signature.parameters, [&](const SignatureParameter& parameter) {
           return parameter.place.empty() && is_lane(parameter.type);
         });
}

}  // namespace

// Evaluates the values once and in order, and gives `use` an expression that reads each.
const Expr* Checker::with_values(const ExprList& values, Span span,
                                 const std::function<const Expr*(const ExprList&)>& use) {
  std::vector<TypeRef> types(values.size());
  std::ranges::transform(values, types.begin(), &Expr::type);
  const TypeRef tuple = tuple_type(types, span);
  if (tuple->is(TypeKind::Error)) return invalid(span);
  const Variable* held = new_variable("", tuple, VariableKind::Let, span);
  ExprList reads(values.size());
  for (int at = 0; at < std::ssize(reads); ++at) reads[at] = extract(read(held, span), at, span);
  const Expr* result = use(reads);
  return make(result->type, span, Bind{held, make(tuple, span, Aggregate{values}), result});
}

const Expr* Checker::fill_lanes(const Expr* lane, TypeRef vector, Span span) {
  const auto filled = [&](const Expr* value) {
    return make(vector, span, Aggregate{ExprList(vector->members.size(), value)});
  };
  if (lane->as<Constant>() != nullptr) return filled(lane);
  const Variable* held = new_variable("", lane->type, VariableKind::Let, span);
  return make(vector, span, Bind{held, lane, filled(read(held, span))});
}

// Beside a vector, a scalar of its lanes' type stands for every lane.
void Checker::broadcast(ExprList& operands) {
  const auto found = std::ranges::find_if(operands, is_vector);
  if (found == operands.end()) return;
  const TypeRef vector = (*found)->type;
  for (const Expr*& operand : operands) {
    if (operand->type == vector->element) operand = fill_lanes(operand, vector, operand->span);
  }
}

// Null unless the call is one for each lane. `checked` has the arguments of type T, and gets the others.
const Expr* Checker::call_on_lanes(std::span<const Builtin* const> rows, SyntaxList arguments,
                                   ExprList& checked, TypeRef vector, Span span) {
  if (!vector->is(TypeKind::Vector)) return nullptr;
  const TypeRef lane = vector->element;
  const auto row =
      std::ranges::find_if(rows, [&](const Builtin* known) { return contains(known->generic, lane); });
  if (row == rows.end()) return nullptr;
  const Signature signature = parse_signature((*row)->signature);
  if (!works_on_lanes(signature)) return nullptr;
  bool has_mask = false;
  for (size_t at = 0; at < checked.size(); ++at) {
    if (checked[at] != nullptr) continue;
    checked[at] = check(*arguments[at], bool_type());
    has_mask |= is_vector(checked[at]);
    checked[at] = coerce(checked[at], is_vector(checked[at]) ? mask_of(vector) : bool_type());
  }
  if (!has_mask && contains((*row)->generic, vector)) return nullptr;

  return with_values(checked, span, [&](const ExprList& values) {
    Aggregate results;
    for (int index = 0; index < std::ssize(vector->members); ++index) {
      ExprList lanes = values;
      for (const Expr*& value : lanes) value = is_vector(value) ? extract(value, index, span) : value;
      results.members.push_back(build_builtin(**row, lane, lanes, span));
    }
    return make(signature.results[0] == "T" ? vector : mask_of(vector), span, std::move(results));
  });
}

const Expr* Checker::check_product(recipe::Form form, SyntaxList arguments, Span span) {
  const bool is_cross = form == recipe::Form::Cross;
  const std::string_view name = is_cross ? "cross" : "dot";
  if (arguments.size() != 2) return fail(span, cat(name, " takes 2 arguments"));
  ExprList operands = check_together(arguments, nullptr);
  const TypeRef type = unify(operands, span, "the arguments");
  if (type->is(TypeKind::Error)) return invalid(span);
  const int lanes = static_cast<int>(type->members.size());
  if (!type->is(TypeKind::Vector) || !type->element->is_number() || type->name.starts_with("matrix_") ||
      (is_cross && lanes != 3)) {
    return fail(span, cat(quote(name), " works on vectors of ", is_cross ? "three " : "", "numbers, not ",
                          type->name));
  }
  return with_values(operands, span, [&](const ExprList& values) {
    const auto combine = [&](BinaryOp op, const Expr* left, const Expr* right) {
      return make(type->element, span, Binary{op, left, right});
    };
    const auto product = [&](int left, int right) {
      return combine(BinaryOp::Multiply, extract(values[0], left % lanes, span),
                     extract(values[1], right % lanes, span));
    };
    if (is_cross) {
      Aggregate across;
      for (int at = 0; at < lanes; ++at)
        across.members.push_back(
            combine(BinaryOp::Subtract, product(at + 1, at + 2), product(at + 2, at + 1)));
      return make(type, span, std::move(across));
    }
    const Expr* sum = product(0, 0);
    for (int at = 1; at < lanes; ++at) sum = combine(BinaryOp::Add, sum, product(at, at));
    return sum;
  });
}

const Expr* Checker::check_mask_test(recipe::Form form, SyntaxList arguments, Span span) {
  const bool needs_all = form == recipe::Form::All;
  const std::string_view name = needs_all ? "all" : "any";
  if (arguments.size() != 1) return fail(span, cat(name, " takes 1 argument"));
  const Expr* mask = check(*arguments[0]);
  // A single bool passes, so that generic code serves scalars too.
  if (mask->is_error() || mask->type == bool_type()) return make(mask->type, span, Convert{mask});
  if (mask->type->lane() != bool_type()) {
    return fail(mask->span, cat(quote(name), " works on a vector of bools, as in ", name, "(v > 0), not ",
                                mask->type->name));
  }
  return with_values({mask}, span, [&](const ExprList& values) {
    const Expr* result = extract(values[0], 0, span);
    for (int at = 1; at < std::ssize(mask->type->members); ++at) {
      result =
          make(bool_type(), span,
               Binary{needs_all ? BinaryOp::BitAnd : BinaryOp::BitOr, result, extract(values[0], at, span)});
    }
    return result;
  });
}

}  // namespace kirc::kir
