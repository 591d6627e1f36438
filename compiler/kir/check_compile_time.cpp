// What exists only at compile time: types written as expressions, aliases, static assertions, and the rounds
// of a loop whose variable is a constant.
#include "compiler/kir/generics.h"

namespace kirc::kir {
namespace {

constexpr Integer max_rounds = 1024;

std::optional<syntax::Axis> as_axis(const syntax::Subscript& subscript) {
  if (!subscript.is_slice) return syntax::Axis{.extent = subscript.start, .span = subscript.span};
  const auto* step = subscript.step != nullptr ? subscript.step->as<syntax::Literal>() : nullptr;
  const bool unit_stride = step != nullptr && step->token.text == "1";
  if (subscript.start != nullptr || subscript.stop != nullptr || (subscript.step != nullptr && !unit_stride))
    return std::nullopt;
  return syntax::Axis{.unit_stride = unit_stride, .span = subscript.span};
}

const syntax::Reference* first_name(const syntax::Expr& expr) {
  if (const auto* wrapped = expr.as<syntax::Parenthesised>()) return first_name(*wrapped->inner);
  if (const auto* member = expr.as<syntax::Member>()) return first_name(*member->base);
  if (const auto* index = expr.as<syntax::Index>()) return first_name(*index->base);
  const auto* tuple = expr.as<syntax::Tuple>();
  return tuple != nullptr && !tuple->elements.empty() ? first_name(*tuple->elements[0])
                                                      : expr.as<syntax::Reference>();
}

struct Rounds {
  TypeRef type;
  Integer start;
  Integer step;
  Integer count;
};

// Of a loop under a plain @unroll, over a range of constants.
std::optional<Rounds> rounds_of(const syntax::Loop& written, const Loop& loop) {
  const auto* range = std::get_if<Range>(&loop.control);
  const auto* call = written.subject->as<syntax::Call>();
  if (loop.unroll != unroll_fully || range == nullptr || range->start == nullptr || call == nullptr ||
      written.pattern->as<syntax::Reference>() == nullptr)
    return std::nullopt;
  const std::optional<Integer> start = range->start->integer();
  const std::optional<Integer> stop = range->stop->integer();
  const Integer step = range->step->integer().value_or(0);
  if (!start || !stop || step == 0) return std::nullopt;
  const Integer count = (*stop - *start + step - (step > 0 ? 1 : -1)) / step;
  return Rounds{range->counter->type, *start, step, count};
}

// The whole and each round are loops that run once, so that `break` and `continue` have somewhere to go.
Stmt write_out(Checker& checker, const syntax::Loop& loop, const Rounds& rounds, Span span) {
  Context& context = checker.context();
  const syntax::Name name{std::get<syntax::Reference>(loop.pattern->node).name, loop.pattern->span};
  const Expr* always = checker.make(checker.bool_type(), span, Constant{true});
  const int depth = static_cast<int>(context.loops.size());
  const int64_t errors = checker.errors_found();
  const Instance* outer = context.instance;
  const bool skipped_dead = std::exchange(context.skips_dead, true);
  context.loops.insert(context.loops.end(), {{.label = loop.label.text}, {.is_round = true}});
  Loop whole{always};
  for (Integer at = 0; at < rounds.count && checker.errors_found() == errors; ++at) {
    if (!may_copy(checker, loop.body.span, span)) break;
    const Integer value = rounds.start + (at * rounds.step);
    context.instance = &checker.instances().all.emplace_back(
        Instance{cat("in the round of this loop with ", name.text, " = ", to_text(Number(value))), name.span,
                 outer, outer != nullptr ? outer->depth : 0});
    checker.forget_literal_kinds();
    context.scopes.emplace_back();
    checker.declare(name, checker.make(rounds.type, name.span, Constant{value}));
    Loop round{always};
    checker.check_block(loop.body, round.body);
    round.body.push_back({span, Jump{true, depth + 1}});
    whole.body.push_back({span, std::move(round)});
    context.scopes.pop_back();
    context.instance = outer;
  }
  whole.body.push_back({span, Jump{true, depth}});
  context.loops.resize(depth);
  context.skips_dead = skipped_dead;
  return {span, std::move(whole)};
}

}  // namespace

std::optional<syntax::TypeExpr> as_type(const syntax::Expr& expr) {
  if (const auto* name = expr.as<syntax::Reference>())
    return syntax::TypeExpr{.span = expr.span, .name = {name->name, expr.span}};
  if (const auto* wrapped = expr.as<syntax::Parenthesised>()) return as_type(*wrapped->inner);
  if (const auto* tuple = expr.as<syntax::Tuple>()) {
    syntax::TypeExpr type{.span = expr.span};
    for (const syntax::Expr* element : tuple->elements) {
      std::optional<syntax::TypeExpr> member = as_type(*element);
      if (!member) return std::nullopt;
      type.members.push_back(*std::move(member));
    }
    return type;
  }
  const auto* member = expr.as<syntax::Member>();
  const auto* index = expr.as<syntax::Index>();
  if (index == nullptr && (member == nullptr || !syntax::names_related_type(member->name.text)))
    return std::nullopt;
  std::optional<syntax::TypeExpr> type = as_type(index != nullptr ? *index->base : *member->base);
  if (!type || type->name.text.empty() || type->axes) return std::nullopt;
  type->span = expr.span;
  if (index == nullptr) return std::exchange(type->related, member->name).text.empty() ? type : std::nullopt;
  std::vector<syntax::Axis> axes;
  for (const syntax::Subscript& subscript : index->subscripts) {
    const std::optional<syntax::Axis> axis = as_axis(subscript);
    if (!axis) return std::nullopt;
    axes.push_back(*axis);
  }
  type->axes = std::move(axes);
  return type;
}

bool is_type(Checker& checker, const syntax::Expr& expr) {
  const syntax::Reference* name = first_name(expr);
  if (name == nullptr) return false;
  const std::optional<Symbol> symbol = checker.lookup(name->name, expr.span);
  const bool starts_with_type = symbol ? std::holds_alternative<TypeRef>(symbol->meaning)
                                       : checker.find_type(name->name, expr.span) != nullptr;
  return starts_with_type && as_type(expr);
}

TypeRef related_type(Checker& checker, TypeRef type, const syntax::Name& which) {
  if (type->is(TypeKind::Error)) return type;
  if (which.text == "Part") return type->element != nullptr ? type->element : type;
  if (type->is_integer() || type->is_float()) return checker.types().named(cat('u', type->bits()));
  return checker.fail(which.span, cat("only an integer or float type has .Bits, not ", type->name))->type;
}

const Expr* check_type_member(Checker& checker, const syntax::Member& member, Span span) {
  const TypeRef type = checker.check_type_argument(*member.base);
  if (type->is(TypeKind::Error)) return checker.invalid(span);
  if (syntax::names_related_type(member.name.text))
    return checker.fail(span, cat(quote(checker.sources().text(span)), " is a type, not a value"));
  if (member.name.text != "itemsize")
    return checker.fail(member.name.span, "a type has only .itemsize, and the types .Part and .Bits");
  const TypeRef item = type->is(TypeKind::Array) ? type->element : type;
  if (!item->can_be_element()) return checker.fail(span, cat(type->name, " has no size in memory"));
  return checker.make_index(item->size, span);
}

TypeRef check_alias(Checker& checker, const syntax::Alias& alias) {
  if (checker.types().named(alias.name.text) != nullptr)
    checker.error(alias.name.span, cat(quote(alias.name.text), " is a builtin type"));
  return checker.check_type(alias.type);
}

bool check_static_assert(Checker& checker, const syntax::Assert& assertion) {
  const Span span = assertion.condition->span;
  const bool outer = std::exchange(checker.context().in_constant, true);
  const Expr* condition = checker.check_as(*assertion.condition, checker.bool_type());
  checker.context().in_constant = outer;
  const std::optional<std::string> message =
      assertion.message != nullptr ? checker.check_string(*assertion.message, "an assertion's message")
                                   : std::string(checker.sources().text(span));
  if (condition->is_error() || !message) return true;
  if (condition->as<Constant>() == nullptr) {
    checker.error(span,
                  "this condition is not known at compile time; 'assert' checks one as the kernel runs");
  } else if (is_always(condition, false) && !checker.context().is_dead) {
    checker.error(span, "static assertion failed: " + *message);
    return false;  // so an instance is spared the errors that the assertion stands for
  }
  return true;
}

// Most such loops never need a constant, and the optimiser unrolls those with far less work. Only the types
// in the body tell the two kinds apart, so each is first checked as a plain loop.
bool check_unrolled_loop(Checker& checker, const syntax::Loop& loop, Span span, Block& out) {
  const Checker::Checkpoint before = checker.checkpoint();
  const size_t statements = out.size();
  const bool completes = checker.check_loop(loop, span, out);
  const Instances& instances = checker.instances();
  // A loop over anything but a range has more than one statement.
  if (checker.errors_found() == before.errors_found ||
      instances.constants_wanted == before.constants_wanted || instances.is_over_limit ||
      out.size() != statements + 1)
    return completes;
  const std::optional<Rounds> rounds = rounds_of(loop, std::get<Loop>(out.back().node));
  const bool repeats_label =
      !loop.label.text.empty() &&
      std::ranges::count(checker.context().loops, loop.label.text, &EnclosingLoop::label) > 0;
  if (!rounds || repeats_label) return completes;
  checker.go_back_to(before);
  if (rounds->count > max_rounds) {
    checker.error(loop.subject->span, cat("a loop whose variable is used as a constant has at most ",
                                          to_text(Number(max_rounds)), " rounds"));
    return true;
  }
  checker.check_loop_attributes(loop.attributes);  // any error in them was taken back too
  out.back() = write_out(checker, loop, *rounds, span);
  return true;
}

}  // namespace kirc::kir
