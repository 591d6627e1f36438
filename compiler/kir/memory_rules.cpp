#include "compiler/kir/memory_rules.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>

#include "compiler/kir/builtins.h"
#include "compiler/support/overloaded.h"
#include "compiler/support/text.h"

namespace kirc::kir {
namespace {

enum Space : uint8_t { Global = 1, Shared = 2, Local = 4, ReadOnly = 8 };

struct Rule {
  int allowed;
  std::string_view text;
};
constexpr Rule write_rule{Global | Shared | Local, "cannot write to"};
constexpr Rule atomic_rule{Global | Shared, "an atomic needs global or shared memory, not"};
constexpr Rule global_rule{Global, "this needs global memory, not"};
constexpr Rule shared_rule{Shared, "this needs shared memory, not"};

// The variables whose memory a value may refer to: parameters, declared arrays, and records held by value.
using Origins = std::set<const Variable*>;

// The first write to a record parameter that is passed by address.
struct Write {
  const Variable* parameter;
  Span span;
};

class Flow {
 public:
  Flow(const Program& program, Reporter& reporter) : program_(program), reporter_(reporter) {}

  void run() {
    // Origins only grow, so this ends. One round is enough but for loops, and for callees declared late.
    // A chain of those takes one round from the other end.
    do {
      changed_ = false;
      for (const Expr& expr : program_.expressions) {
        if (const auto* bind = expr.as<Bind>()) flow(bind->value, held_[bind->variable]);
      }
      for (const Function& function : program_.functions) {
        for_each_statement(function.body, [&](const Stmt& statement) { propagate(function, statement); });
      }
      for (const Function& function : std::views::reverse(program_.functions)) {
        for_each_statement(function.body, [&](const Stmt& statement) { propagate(function, statement); });
      }
    } while (changed_);

    for (const Expr& expr : program_.expressions) {
      if (const auto* call = expr.as<Call>()) calls_[call->callee].push_back(call);
    }
    for (const Function& function : program_.functions) {
      for_each_statement(function.body, [&](const Stmt& statement) { check(function, statement); });
    }
    for (const Expr& expr : program_.expressions) {
      if (const auto* call = expr.as<BuiltinCall>()) check(*call);
    }
    warn_of_lost_writes();
  }

 private:
  template <class Visit>
  static void for_each_statement(const Block& block, const Visit& visit) {
    for (const Stmt& statement : block) {
      visit(statement);
      if (const auto* loop = std::get_if<Loop>(&statement.node)) for_each_statement(loop->body, visit);
      if (const auto* branch = std::get_if<If>(&statement.node)) {
        for (const Arm& arm : branch->arms) for_each_statement(arm.body, visit);
      }
    }
  }

  void flow(const Expr* value, Origins& into) {
    if (value == nullptr || !holds_array(value->type)) return;
    for (const Variable* origin : origins(value)) changed_ |= into.insert(origin).second;
  }

  void propagate(const Function& function, const Stmt& statement) {
    if (const auto* declare = std::get_if<Declare>(&statement.node))
      flow(declare->value, held_[declare->variable]);
    if (const auto* result = std::get_if<Return>(&statement.node)) flow(result->value, returned_[&function]);
    if (const auto* assign = std::get_if<Assign>(&statement.node)) {
      if (const auto* root = whole_of(assign->place)->as<Read>()) flow(assign->value, held_[root->variable]);
    }
  }

  Origins origins(const Expr* expr) {
    Origins found;
    const auto add = [&](const Expr* source) { found.merge(origins(source)); };
    std::visit(Overloaded{
                   [&](const Read& node) {
                     const VariableKind kind = node.variable->kind;
                     const bool is_view = holds_array(node.variable->type) &&
                                          (kind == VariableKind::Let || kind == VariableKind::Var ||
                                           kind == VariableKind::Counter);
                     found = is_view ? held_[node.variable] : Origins{node.variable};
                   },
                   [&](const Conditional& node) { add(node.then), add(node.otherwise); },
                   [&](const Bind& node) { add(node.body); },
                   [&](const Convert& node) { add(node.operand); },
                   [&](const Aggregate& node) {
                     for (const Expr* member : node.members) {
                       if (holds_array(member->type)) add(member);
                     }
                   },
                   [&](const Extract& node) {
                     if (!node.base->type->is(TypeKind::Record) || whole_of(expr)->as<Index>() != nullptr)
                       return add(member_or_whole(node));
                     // A record is held by value, so a field lies in its variable or in a copy.
                     const auto* holder = whole_of(expr)->as<Read>();
                     found = {holder != nullptr ? holder->variable : &temporary_};
                   },
                   [&](const Select& node) { add(node.base); },
                   [&](const Index& node) { add(node.array); },
                   [&](const ArrayQuery& node) { add(node.array); },
                   [&](const ElementView& node) { add(node.place); },
                   [&](const Call& node) {
                     for (const Variable* origin : Origins(returned_[node.callee])) {
                       const auto& parameters = node.callee->parameters;
                       const auto parameter = std::ranges::find(parameters, origin);
                       parameter == parameters.end() ? void(found.insert(origin))
                                                     : add(node.arguments[parameter - parameters.begin()]);
                     }
                   },
                   [](const auto&) {},
               },
               expr->node);
    return found;
  }

  // The members of a tuple share their origins, unless the tuple is written out right where it is taken
  // apart.
  static const Expr* member_or_whole(const Extract& node) {
    const Expr* base = node.base;
    if (const auto* read = base->as<Read>(); read != nullptr && read->variable->value != nullptr)
      base = read->variable->value;
    const auto* tuple = base->as<Aggregate>();
    return tuple != nullptr && base->type->is(TypeKind::Tuple) ? tuple->members[node.index] : node.base;
  }

  static std::pair<Space, std::string_view> space_of(const Variable& origin) {
    switch (origin.kind) {
      case VariableKind::Shared:
      case VariableKind::DynamicShared: return {Shared, "the shared array"};
      case VariableKind::Local: return {Local, "the local array"};
      case VariableKind::Var: return {Local, "the variable"};
      case VariableKind::ConstantArray: return {ReadOnly, "the constant array"};
      case VariableKind::Parameter:
        if (origin.owner->kind != FunctionKind::Device) return {Global, "the argument"};
        break;
      case VariableKind::Let:
      case VariableKind::Counter: break;
    }
    return {ReadOnly, "the fixed record"};
  }

  void require(const Expr* place, const Rule& rule) {
    std::vector<const Expr*> work{place};
    while (!work.empty()) {
      const Expr* use = work.back();
      work.pop_back();
      for (const Variable* origin : origins(use)) {
        const FunctionKind owner = origin->owner != nullptr ? origin->owner->kind : FunctionKind::Kernel;
        if (origin->kind != VariableKind::Parameter || owner == FunctionKind::Kernel ||
            !holds_array(origin->type)) {
          if (owner == FunctionKind::Export && (&rule == &write_rule || &rule == &atomic_rule))
            note_write(origin, use->span);
          const auto [space, description] = space_of(*origin);
          if ((rule.allowed & space) == 0)
            reporter_.error(use->span, cat(rule.text, ' ', description, ' ', quote(origin->name)));
        } else if (required_.emplace(origin, &rule).second) {
          // The function asks the same of every argument that it is given.
          const auto& parameters = origin->owner->parameters;
          const auto position = std::ranges::find(parameters, origin) - parameters.begin();
          for (const Call* call : calls_[origin->owner]) work.push_back(call->arguments[position]);
        }
      }
    }
  }

  void note_write(const Variable* variable, Span span) {
    if (is_passed_by_address(*variable) && std::ranges::count(written_, variable, &Write::parameter) == 0)
      written_.push_back({variable, span});
  }

  // An exported function writes to its caller's record, or to a copy if that one cannot be written.
  void warn_of_lost_writes() {
    for (size_t next = 0; next < written_.size();) {  // it grows meanwhile
      const Write write = written_[next++];
      const Function& writer = *write.parameter->owner;
      const auto position = std::ranges::find(writer.parameters, write.parameter) - writer.parameters.begin();
      for (const Function& callee : program_.functions) {
        const bool declares_it =
            callee.kind == FunctionKind::Extern && std::ranges::count(callee.callees, &writer) > 0;
        if (&callee != &writer && !declares_it) continue;
        for (const Call* call : calls_[&callee]) follow_write(write, call->arguments[position]);
      }
    }
  }

  void follow_write(const Write& write, const Expr* argument) {
    const auto* holder = whole_of(argument)->as<Read>();
    if (is_writable_in_place(argument)) {
      if (holder != nullptr) note_write(holder->variable, argument->span);
      return;
    }
    if (holder == nullptr && !is_in_memory(argument)) return;  // nothing can read it afterwards
    const bool is_aligned = known_alignment(argument) == argument->type->alignment;
    reporter_.warning(argument->span, cat(quote(write.parameter->owner->name),
                                          " assigns to this record, and the change is lost: ",
                                          is_aligned ? "it is fixed" : "it may be unaligned",
                                          ", so the function gets a copy; pass a 'var'"));
    reporter_.note(write.span, "it is changed here");
  }

  void check(const Function& function, const Stmt& statement) {
    if (const auto* assign = std::get_if<Assign>(&statement.node);
        assign != nullptr && is_in_memory(assign->place)) {
      require(assign->place, write_rule);
    }
    const auto* result = std::get_if<Return>(&statement.node);
    if (result == nullptr || result->value == nullptr || !holds_array(result->value->type)) return;
    for (const Variable* origin : origins(result->value)) {
      const bool ends_here = origin->kind == VariableKind::Local || !holds_array(origin->type);
      if (origin == &temporary_ || (origin->owner == &function && ends_here)) {
        reporter_.error(result->value->span, cat("cannot return a view of ", quote(origin->name),
                                                 ", which ends with this function"));
      }
    }
  }

  void check(const BuiltinCall& call) {
    const Signature signature = parse_signature(call.builtin->signature);
    for (size_t at = 0; at < signature.parameters.size(); ++at) {
      const std::string_view kind = signature.parameters[at].place;
      if (kind == "atomic") require(call.arguments[at], atomic_rule);
      if (kind == "global") require(call.arguments[at], global_rule);
      if (kind == "shared") require(call.arguments[at], shared_rule);
    }
  }

  const Program& program_;
  Reporter& reporter_;
  std::unordered_map<const Variable*, Origins> held_;
  std::unordered_map<const Function*, Origins> returned_;
  std::unordered_map<const Function*, std::vector<const Call*>> calls_;
  std::set<std::pair<const Variable*, const Rule*>> required_;
  std::vector<Write> written_;
  const Variable temporary_{"<temporary>", program_.types.of(TypeKind::Void), VariableKind::Let};
  bool changed_ = false;
};

struct Limit {
  VariableKind kind;
  int64_t bytes;
  std::string_view name;
  std::string_view advice;
};
constexpr auto limits = std::to_array<Limit>({
    {VariableKind::Shared, 48 << 10, "static shared",
     "; more is declared as 'shared s: f32[]' and sized at launch"},
    {VariableKind::Local, 512 << 10, "local", ""},
    {VariableKind::ConstantArray, 64 << 10, "constant", "; pass the table as an argument"},
});

void check_limits(const Function& entry, Reporter& reporter) {
  std::set<const Variable*> arrays;
  for (const Function* function : reachable_from(entry))
    arrays.insert(function->memory.begin(), function->memory.end());
  for (const Limit& limit : limits) {
    int64_t bytes = 0;
    for (const Variable* array : arrays) bytes += array->kind == limit.kind ? array->type->size : 0;
    if (bytes <= limit.bytes) continue;
    reporter.error(entry.span, cat(quote(entry.name), " uses ", bytes, " bytes of ", limit.name,
                                   " memory, and the limit is ", limit.bytes, limit.advice));
  }
}

}  // namespace

void check_memory_rules(const Program& program, Reporter& reporter) {
  Flow(program, reporter).run();
  for (const Function& function : program.functions) {
    if (function.kind == FunctionKind::Kernel || function.kind == FunctionKind::Export)
      check_limits(function, reporter);
  }
}

}  // namespace kirc::kir
