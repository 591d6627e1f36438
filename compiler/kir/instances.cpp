// Making the instances of generic functions, once for each set of arguments, and within limits.
#include <bit>

#include "compiler/kir/generics.h"
#include "compiler/support/overloaded.h"

namespace kirc::kir {
namespace {

constexpr int max_depth = 256;
constexpr int64_t max_copies = 16384;
constexpr int64_t max_copied_mebibytes = 16;

std::string identity(const void* object) { return cat(reinterpret_cast<uintptr_t>(object), ' '); }

std::string key_of(const Meaning& binding) {
  return std::visit(Overloaded{
                        [](std::monostate) { return std::string(); },
                        [](const Expr* constant) {
                          const Number& value = std::get<Constant>(constant->node).value;
                          const auto* real = std::get_if<double>(&value);
                          return cat(real != nullptr ? cat(std::bit_cast<uint64_t>(*real)) : to_text(value),
                                     ' ');
                        },
                        [](const auto* object) { return identity(object); },
                    },
                    binding);
}

std::string text_of(const Meaning& binding) {
  if (const auto* type = std::get_if<TypeRef>(&binding)) return (*type)->name;
  if (const auto* function = std::get_if<Function*>(&binding)) return std::string((*function)->name);
  return to_text(std::get<Constant>(std::get<const Expr*>(binding)->node).value);
}

std::string describe(const Generic& generic, const Bindings& bindings) {
  std::string text;
  for (size_t at = 0; at < bindings.size(); ++at)
    text += cat(at > 0 ? ", " : "", generic.parameters[at].name.text, " = ", text_of(bindings[at]));
  return cat("in ", quote(generic.item->name.text), " with ", text, ", asked for here");
}

// After it no instance is made, so the one error says all.
bool stop_at_limit(Checker& checker, Span use, std::string message) {
  if (!std::exchange(checker.instances().is_over_limit, true)) checker.error(use, std::move(message));
  return false;
}

// Null when the chain would be too long.
const Instance* extend_chain(Checker& checker, const Generic& generic, const Bindings& bindings, Span use) {
  const Instance* parent = checker.context().instance;
  const int depth = parent != nullptr ? parent->depth + 1 : 1;
  if (depth > max_depth || checker.instances().is_over_limit) {
    stop_at_limit(
        checker, use,
        cat("instances of generic functions are nested more than ", max_depth, " deep, which is the limit; ",
            quote(generic.item->name.text), " may ask for new instances without end"));
    return nullptr;
  }
  return &checker.instances().all.emplace_back(Instance{describe(generic, bindings), use, parent, depth});
}

}  // namespace

Meaning declare_generic(Checker& checker, const syntax::Item& item, const syntax::Function& syntax) {
  const int64_t errors = checker.errors_found();
  if (syntax.kind == FunctionKind::Export || syntax.kind == FunctionKind::Extern)
    checker.error(item.name.span, "an exported or extern function cannot be generic or take a function");
  Generic generic{&item, &syntax, checker.context().globals, checker.context().site.has_value()};
  std::set<std::string_view> names;
  const auto add_name = [&](const syntax::Name& name) {
    if (!names.insert(name.text).second && name.text != "_")
      checker.error(name.span, cat("there is already a parameter ", quote(name.text)));
  };
  for (const syntax::GenericParameter& parameter : syntax.generics) {
    add_name(parameter.name);
    if (checker.types().named(parameter.name.text) != nullptr)
      checker.error(parameter.name.span, cat(quote(parameter.name.text), " is a builtin type"));
    generic.parameters.push_back({parameter.name, parameter.type ? &*parameter.type : nullptr});
  }
  for (const syntax::Field& field : syntax.parameters) {
    add_name(field.name);
    if (!field.type.is_function) continue;
    generic.parameters.push_back({field.name, &field.type});
    if (field.is_restrict) checker.error(field.span, "'restrict' is for arrays, not for functions");
    if (syntax.kind == FunctionKind::Kernel) {
      checker.error(field.span, cat("a launch cannot pass a function; put it in brackets, as in ",
                                    item.name.text, '[', checker.sources().text(field.span), ']'));
    }
  }
  if (checker.errors_found() > errors) return {};
  return &checker.instances().generics.emplace_back(std::move(generic));
}

Context context_for(Checker& checker, const Generic& generic, const Bindings& bindings, Span use) {
  const Context& caller = checker.context();
  Context context{.globals = generic.globals, .skips_dead = !generic.is_library, .instance = caller.instance};
  if (generic.is_library) context.site = caller.site.value_or(use);
  auto& scope = context.scopes.emplace_back();
  for (size_t at = 0; at < bindings.size(); ++at) {
    const syntax::Name& name = generic.parameters[at].name;
    if (!std::holds_alternative<std::monostate>(bindings[at])) scope[name.text] = {name.span, bindings[at]};
  }
  return context;
}

Function* instantiate(Checker& checker, const Generic& generic, const Bindings& bindings, Span use,
                      const syntax::Name* kernel_name) {
  Instances& instances = checker.instances();
  const std::string key = identity(&generic) + join(bindings, "", key_of);
  if (const auto known = instances.by_key.find(key); known != instances.by_key.end()) return known->second;

  Context context = context_for(checker, generic, bindings, use);
  if (!generic.is_library) {
    context.instance = extend_chain(checker, generic, bindings, use);
    if (context.instance == nullptr || !may_copy(checker, generic.item->span, use)) return nullptr;
  }
  const int64_t errors = checker.errors_found();
  PendingBody body = checker.within(std::move(context),
                                    [&] { return checker.declare_function(*generic.item, *generic.syntax); });
  Function* function = body.function;
  if (kernel_name != nullptr)
    std::tie(function->name, function->span) = std::pair(kernel_name->text, kernel_name->span);
  if (checker.errors_found() > errors) return nullptr;
  if (kernel_name != nullptr) {
    checker.check_later(std::move(body));
  } else {
    instances.uncalled.emplace(function, std::move(body));
    instances.by_key.emplace(key, function);
  }
  return function;
}

void require_body(Checker& checker, const Function& function) {
  auto waiting = checker.instances().uncalled.extract(&function);
  if (!waiting.empty()) checker.check_later(std::move(waiting.mapped()));
}

Function* wrap_builtin(Checker& checker, std::span<const Builtin> overloads,
                       std::span<const TypeRef> parameters, TypeRef result, Span use) {
  Instances& instances = checker.instances();
  const std::string key = identity(overloads.data()) + identity(result) + join(parameters, "", identity);
  if (const auto known = instances.by_key.find(key); known != instances.by_key.end()) return known->second;

  const std::string_view name = overloads[0].name;
  Function& function = checker.program().functions.emplace_back(
      Function{.name = name.substr(name.find('.') + 1), .kind = FunctionKind::Device, .span = use});
  Globals none;
  const int64_t errors = checker.errors_found();
  const Expr* value =
      checker.within({.globals = &none, .function = &function, .instance = checker.context().instance}, [&] {
        checker.context().scopes.emplace_back();
        std::vector<const syntax::Expr*> arguments;
        for (const TypeRef type : parameters) {
          const std::string& own = instances.made_up_names.emplace_back(cat(arguments.size()));
          function.parameters.push_back(checker.new_variable("x", type, VariableKind::Parameter, use));
          checker.declare({own, use}, function.parameters.back());
          arguments.push_back(&instances.made_up.emplace_back(syntax::Expr{use, 1, syntax::Reference{own}}));
        }
        return checker.settle(checker.call_builtin(overloads, arguments, use, result));
      });
  function.result = value->type;
  if (checker.errors_found() > errors) return nullptr;
  function.body.push_back(value->type->is(TypeKind::Void) ? Stmt{use, Evaluate{value}}
                                                          : Stmt{use, Return{value}});
  return instances.by_key[key] = &function;
}

bool may_copy(Checker& checker, Span text, Span use) {
  Instances& instances = checker.instances();
  instances.copied_bytes += text.end - text.begin;
  if (++instances.copies <= max_copies && instances.copied_bytes <= max_copied_mebibytes << 20)
    return !instances.is_over_limit;
  return stop_at_limit(checker, use,
                       cat("generic functions and unrolled loops are copied too often; the limit is ",
                           max_copies, " copies, of ", max_copied_mebibytes, " MiB of text in all"));
}

bool may_go_deeper(Checker& checker, Span use) {
  constexpr int max_checker_depth =
      4000;  // more than any one expression and the declarations that it waits on
  if (checker.depth() <= max_checker_depth) return !checker.instances().is_over_limit;
  return stop_at_limit(checker, use, "the signatures of generic functions depend on each other without end");
}

void note_instances(Reporter& reporter, const Instance* innermost) {
  constexpr size_t shown_at_each_end = 4;
  std::vector<const Instance*> chain;
  for (; innermost != nullptr; innermost = innermost->parent) chain.push_back(innermost);
  for (size_t at = 0; at < chain.size(); ++at) {
    if (at == shown_at_each_end && chain.size() > (2 * shown_at_each_end) + 1) {
      const size_t skipped = chain.size() - (2 * shown_at_each_end);
      reporter.note(chain[at]->asked_at,
                    cat("in ", skipped, " more instances, the innermost asked for here"));
      at += skipped;
    }
    reporter.note(chain[at]->asked_at, chain[at]->description);
  }
}

}  // namespace kirc::kir
