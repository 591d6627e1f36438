// A record that is built from its fields' names.
#include <algorithm>

#include "compiler/kir/checker_state.h"

namespace kirc::kir {

const Expr* Checker::construct_by_name(TypeRef record, SyntaxList arguments, Span span) {
  const std::vector<TypeMember>& fields = record->members;
  ExprList values;  // in the order in which they are written
  std::vector<std::optional<size_t>> value_of_field(fields.size());
  for (const syntax::Expr* argument : arguments) {
    const auto* named = argument->as<syntax::Named>();
    if (named == nullptr) return fail(argument->span, "either every field is given by name or none is");
    const syntax::Name& name = named->name;
    const auto field = std::ranges::find(fields, name.text, &TypeMember::name);
    if (field == fields.end()) {
      return fail(name.span,
                  cat(record->name, " has no field ", quote(name.text),
                      did_you_mean(name.text, fields, [](const TypeMember& known) { return known.name; })));
    }
    if (field->type->is(TypeKind::Array))
      return fail(name.span, cat(quote(name.text),
                                 " is an array, which starts as zeros; assign its elements afterwards"));
    if (std::exchange(value_of_field[field - fields.begin()], values.size()))
      return fail(name.span, cat(quote(name.text), " is given twice"));
    values.push_back(check_as(*named->value, field->type));
  }
  std::vector<std::string> missing;
  for (size_t at = 0; at < fields.size(); ++at) {
    if (!value_of_field[at] && !fields[at].type->is(TypeKind::Array))
      missing.push_back(quote(fields[at].name));
  }
  if (!missing.empty()) return fail(span, cat(record->name, "(...) lacks a value for ", join(missing, ", ")));
  if (std::ranges::any_of(values, &Expr::is_error)) return invalid(span);

  const auto assemble = [&](const ExprList& given) {
    Aggregate node;
    for (size_t at = 0; at < fields.size(); ++at) {
      const TypeRef type = fields[at].type;
      const std::optional<size_t> position = value_of_field[at];
      node.members.push_back(position ? given[*position]
                                      : make(type, span,
                                             Aggregate{ExprList(type->size / type->element->size,
                                                                make(type->element, span, Zero{}))}));
    }
    return make(record, span, std::move(node));
  };
  return std::ranges::all_of(values, is_constant) ? assemble(values) : with_values(values, span, assemble);
}

}  // namespace kirc::kir
