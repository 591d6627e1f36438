#include "compiler/kir/program.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/support/text.h"

namespace kirc::kir {

bool is_constant(const Expr* expr) {
  if (const auto* aggregate = expr->as<Aggregate>())
    return std::ranges::all_of(aggregate->members, is_constant);
  return expr->as<Constant>() != nullptr;
}

bool is_always(const Expr* condition, bool value) {
  const auto* constant = condition->as<Constant>();
  return constant != nullptr && constant->value == Number(value);
}

const Expr* whole_of(const Expr* expr) {
  if (const auto* member = expr->as<Extract>()) return whole_of(member->base);
  if (const auto* member = expr->as<Select>()) return whole_of(member->base);
  return expr;
}

bool is_in_memory(const Expr* expr) {
  if (expr->type->is(TypeKind::Array)) return false;
  const auto* read = whole_of(expr)->as<Read>();
  return read != nullptr ? is_passed_by_address(*read->variable) : whole_of(expr)->as<Index>() != nullptr;
}

bool is_writable_in_place(const Expr* expr) {
  const auto* read = whole_of(expr)->as<Read>();
  const bool is_var = read != nullptr && read->variable->kind == VariableKind::Var;
  return (is_var || is_in_memory(expr)) && known_alignment(expr) == expr->type->alignment;
}

bool holds_fixed_array(TypeRef type) {
  return type->is_fixed_array() || (type->is(TypeKind::Tuple) &&
                                    std::ranges::any_of(type->members, holds_fixed_array, &TypeMember::type));
}

int64_t known_alignment(const Expr* place) {
  if (const auto* element = place->as<Index>()) return element->array->type->alignment;
  const auto* member = place->as<Extract>();
  const auto* chosen = place->as<Select>();
  const Expr* base = member != nullptr ? member->base : chosen != nullptr ? chosen->base : nullptr;
  if (base == nullptr || base->type->is(TypeKind::Tuple)) return place->type->alignment;
  return std::min(known_alignment(base), place->type->alignment);
}

bool is_passed_by_address(const Variable& variable) {
  return variable.kind == VariableKind::Parameter && variable.type->is(TypeKind::Record) &&
         variable.owner->kind != FunctionKind::Device;
}

std::vector<const Function*> reachable_from(const Function& root) {
  std::vector<const Function*> found{&root};
  std::unordered_set<const Function*> seen{&root};
  for (size_t next = 0; next < found.size(); ++next) {
    for (const Function* callee : found[next]->callees) {
      if (seen.insert(callee).second) found.push_back(callee);
    }
  }
  return found;
}

// Takes away functions that nothing left calls. What cannot be taken away is on or behind a cycle.
static bool reaches_cycle(const Function& kernel) {
  const std::vector<const Function*> all = reachable_from(kernel);
  std::unordered_map<const Function*, int> callers;
  for (const Function* function : all) {
    for (const Function* callee : function->callees) ++callers[callee];
  }
  std::vector<const Function*> removed{&kernel};
  for (size_t next = 0; next < removed.size(); ++next) {
    for (const Function* callee : removed[next]->callees) {
      if (--callers[callee] == 0) removed.push_back(callee);
    }
  }
  return removed.size() < all.size();
}

std::vector<KernelInfo> kernels_of(const Program& program) {
  std::vector<KernelInfo> kernels;
  for (const Function& function : program.functions) {
    if (function.kind != FunctionKind::Kernel) continue;
    KernelInfo& kernel = kernels.emplace_back();
    kernel.name = function.name;
    kernel.block = function.attributes.block;
    kernel.assumptions =
        join(function.attributes.assumptions, ", ", [](const auto& fact) { return fact.first; });
    if (function.attributes.max_threads > 0) kernel.max_threads = function.attributes.max_threads;
    kernel.cooperative = std::ranges::any_of(reachable_from(function), &Function::calls_grid_sync);
    kernel.recursive = reaches_cycle(function);
    for (const Variable* parameter : function.parameters) {
      kernel.parameters.push_back(
          {std::string(parameter->name), to_public(parameter->type), parameter->is_restrict});
    }
  }
  return kernels;
}

}  // namespace kirc::kir
