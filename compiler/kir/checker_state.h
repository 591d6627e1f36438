// The checker's state, shared by the files that check each kind of construct.
//
// A `hint` is the type that the context would like, or null. It steers literals and is never enforced:
// coerce() does that. An expression that is wholly constant may come back with a literal type.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "compiler/kir/builtins.h"
#include "compiler/kir/checker.h"
#include "compiler/support/target.h"
#include "compiler/support/text.h"

namespace kirc::kir {

struct Generic;
struct Instance;

using SyntaxList = std::span<const syntax::Expr* const>;
using ExprList = std::vector<const Expr*>;

// Nothing after an error; an expression for a constant.
using Meaning =
    std::variant<std::monostate, const Variable*, const Expr*, Function*, TypeRef, const Generic*>;

struct Symbol {
  Span span;
  Meaning meaning;
};

struct Global;
using Globals = std::map<std::string_view, Global*>;  // all that one file can name, imports included

// Resolved on first use, so declarations may come in any order.
struct Global {
  const syntax::Item* item;
  const syntax::File* file;
  Globals* neighbours;  // of that file
  std::optional<Symbol> symbol;
  bool is_resolving = false;
};

struct EnclosingLoop {
  std::string_view label;
  bool has_break = false;
  bool is_round = false;  // one round of the loop before it, whose rounds are written out
};

struct Context {
  Globals* globals = nullptr;
  Function* function = nullptr;  // null in a constant at the top of a file
  std::vector<std::unordered_map<std::string_view, Symbol>> scopes;
  std::vector<EnclosingLoop> loops;
  bool in_constant = false;
  bool is_dead = false;      // under a constant condition that fails, where only types must be right
  bool skips_dead = false;   // statements that a constant condition rules out are not even checked
  std::optional<Span> site;  // in the library: the user's code that asked for this function
  const Instance* instance = nullptr;  // the one that this code is part of
};

struct PendingBody {
  Function* function;
  const syntax::Function* syntax;
  Context context;
};

// A function or kernel that is checked anew for each set of types, constants and functions.
struct Generic {
  const syntax::Item* item;
  const syntax::Function* syntax;
  Globals* globals;
  bool is_library;
  // Those in brackets, then the parameters that are functions. A type parameter has no type.
  struct Parameter {
    syntax::Name name;
    const syntax::TypeExpr* type;
  };
  std::vector<Parameter> parameters;
};

// One copy of generic code, or one round of an unrolled loop.
struct Instance {
  std::string description;  // "in fold[T = f32], asked for here"
  Span asked_at;
  const Instance* parent;
  int depth;
};

struct Instances {
  std::deque<Generic> generics;
  std::deque<Instance> all;
  std::map<std::string, Function*> by_key;
  std::unordered_map<const Function*, PendingBody> uncalled;  // a body is checked once live code calls it
  std::deque<syntax::Expr> made_up;                           // the arguments of a builtin that is passed
  std::deque<std::string> made_up_names;
  int64_t copies = 0;
  int64_t copied_bytes = 0;
  bool is_over_limit = false;
  int64_t constants_wanted = 0;  // times that a loop's variable was, or may have been, needed as a constant
};

class Checker {
 public:
  Checker(const Target& target, SourceMap& sources, Reporter& reporter, Program& program)
      : target_(target), sources_(sources), reporter_(reporter), program_(program), types_(program.types) {}

  void check_files(std::span<const std::unique_ptr<syntax::File>> files, const InstanceRequest* request);

  Context& context() { return context_; }
  const SourceMap& sources() const { return sources_; }
  Reporter& reporter() { return reporter_; }
  Program& program() { return program_; }
  TypeTable& types() { return types_; }
  Instances& instances() { return instances_; }
  int depth() const { return depth_; }
  // Also counts those that repeat an earlier one, and so are not shown.
  int64_t errors_found() const { return errors_found_; }

  // Runs `work` in another context.
  template <class Work>
  auto within(Context inner, Work work) {
    Context outer = std::exchange(context_, std::move(inner));
    auto result = work();
    context_ = std::move(outer);
    return result;
  }

  // checker.cpp
  // What is needed to take back the check of a statement.
  struct Checkpoint {
    Reporter reporter;
    std::set<std::pair<const Function*, std::string_view>> too_new;
    int64_t errors_found;
    int64_t constants_wanted;
    size_t pending;
    size_t callees;
    size_t memory;
    bool calls_grid_sync;
  };
  Checkpoint checkpoint() const;
  void go_back_to(const Checkpoint& earlier);
  void forget_literal_kinds() { literal_kinds_.clear(); }
  void check_later(PendingBody body) { pending_.push_back(std::move(body)); }
  void check_request(const InstanceRequest& request, std::span<const std::unique_ptr<syntax::File>> files);

  // check_names.cpp
  void error(Span span, std::string message);
  const Expr* invalid(Span span) { return make(types_.of(TypeKind::Error), span, Zero{}); }
  const Expr* fail(Span span, std::string message);
  const Expr* make(TypeRef type, Span span, decltype(Expr::node) node);
  const Expr* make_index(Integer value, Span span) { return make(index_type(), span, Constant{value}); }
  const Expr* read(const Variable* variable, Span span);
  TypeRef index_type() const { return types_.of(Scalar::I64); }
  TypeRef bool_type() const { return types_.of(Scalar::Bool); }
  Variable* new_variable(std::string_view name, TypeRef type, VariableKind kind, Span span);
  void declare(const syntax::Name& name, Meaning meaning);
  Globals& add_globals(const syntax::File& file);
  void add_imported(const syntax::File& file, Globals& globals);
  std::optional<Symbol> lookup(std::string_view name, Span use);
  Symbol resolve(Global& global, Span use);
  std::span<const Builtin> visible_builtin(std::string_view name) const;
  const Expr* fail_unknown(std::string_view name, Span span);
  Globals& library();
  const Expr* call_library(std::string_view name, TypeRef generic, const ExprList& arguments, Span span,
                           TypeRef result = nullptr);

  // check_declarations.cpp
  PendingBody declare_function(const syntax::Item& item, const syntax::Function& syntax);
  void check_body(PendingBody body);
  TypeRef check_record(const syntax::Item& item, const syntax::Record& record);
  Meaning check_constant(const syntax::Name& name, const std::optional<syntax::TypeExpr>& type,
                         const syntax::Expr& value);
  bool collect_elements(const syntax::Expr& value, TypeRef array, size_t axis, std::vector<Number>& elements);
  void check_linkage();

  // check_attributes.cpp
  std::string quantity_text(const syntax::Expr& written);
  void check_assumption(const syntax::Expr& fact, const syntax::Item& kernel, Attributes& attributes);
  Attributes check_function_attributes(const syntax::Item& item, FunctionKind kind);
  int check_loop_attributes(const std::vector<syntax::Attribute>& attributes);
  int64_t check_array_attributes(const std::vector<syntax::Attribute>& attributes);
  bool check_record_attributes(const syntax::Item& item);
  std::map<std::string_view, std::vector<int64_t>> check_attributes(
      const std::vector<syntax::Attribute>& attributes, std::string_view subject);

  // check_types.cpp
  TypeRef find_type(std::string_view name, Span use);
  TypeRef check_type(const syntax::TypeExpr& type);
  TypeRef check_array_type(const syntax::TypeExpr& type, const std::vector<syntax::Axis>& axes,
                           TypeRef element);
  TypeRef check_type_argument(const syntax::Expr& argument);
  TypeRef tuple_type(const std::vector<TypeRef>& members, Span span);
  std::optional<int64_t> check_count(const syntax::Expr& expr, std::string_view what, int64_t least,
                                     int64_t most);
  TypeRef default_type(TypeKind literal, TypeRef hint = nullptr) const;
  const Expr* settle(const Expr* expr);
  const Expr* coerce(const Expr* expr, TypeRef type);
  const Expr* convert(const Expr* expr, TypeRef type);
  const Expr* fail_mismatch(const Expr* expr, TypeRef type);

  // check_statements.cpp. Each returns whether control can reach what follows.
  bool check_block(const syntax::Block& block, Block& out);
  bool check(const syntax::Declare& declare, Span span, Block& out);
  bool check(const syntax::Assign& assign, Span span, Block& out);
  bool check(const syntax::If& statement, Span span, Block& out);
  bool check(const syntax::Loop& loop, Span span, Block& out);
  bool check_loop(const syntax::Loop& loop, Span span, Block& out);
  bool check(const syntax::Jump& jump, Span span, Block& out);
  bool check(const syntax::Return& statement, Span span, Block& out);
  bool check(const syntax::Assert& statement, Span span, Block& out);
  bool check(const syntax::Alias& alias, Span span, Block& out);
  bool check(const syntax::Evaluate& statement, Span span, Block& out);
  void declare_memory(const syntax::Declare& declare, const syntax::TypeExpr& type, Span span, Block& out);
  void bind_pattern(const syntax::Expr& wrapped, const Expr* value, VariableKind kind, Block& out);
  ExprList unpack(const Expr* value, size_t count, Span pattern, Block& out);
  const Expr* hold(const Expr* value, Block& out);
  const Expr* check_target(const syntax::Expr& wrapped);
  void assign_to(const Expr* target, const Expr* value, Block& out);
  Range check_range(const syntax::Call& call, Span span);
  Range count_up_to(const Expr* stop);

  // check_expressions.cpp
  const Expr* check(const syntax::Expr& expr, TypeRef hint = nullptr);
  const Expr* check_as(const syntax::Expr& expr, TypeRef type) { return coerce(check(expr, type), type); }
  const Expr* check_integer(const syntax::Expr& expr, std::string_view what);
  ExprList check_together(SyntaxList operands, TypeRef hint, const syntax::Expr* dead = nullptr);
  TypeRef unify(ExprList& operands, Span span, std::string_view what);
  std::optional<TypeKind> literal_kind(const syntax::Expr& expr);
  std::optional<TypeKind> find_literal_kind(const syntax::Expr& expr);
  std::optional<TypeKind> joint_literal_kind(SyntaxList operands);
  const Expr* check_literal(const Token& token);
  const Expr* check_reference(std::string_view name, Span span);
  const Expr* check_tuple(const syntax::Tuple& tuple, Span span, TypeRef hint);
  const Expr* check_conditional(const syntax::Conditional& node, Span span, TypeRef hint);
  const Expr* check_asm(const syntax::Asm& node, Span span);
  std::optional<std::string> check_string(const syntax::Expr& expr, std::string_view what);

  // check_operators.cpp
  const Expr* check_unary(const syntax::Unary& node, Span span, TypeRef hint);
  const Expr* check_binary(const syntax::Binary& node, Span span, TypeRef hint);
  const Expr* check_comparison(const syntax::Comparison& chain, Span span);
  const Expr* check_right_operand(BinaryOp op, const syntax::Expr& right, const Expr* left);
  const Expr* binary(BinaryOp op, const Expr* left, const Expr* right, Span op_span, TypeRef hint,
                     bool left_is_target = false);
  const Expr* shift(BinaryOp op, const Expr* left, const Expr* right, Span op_span, TypeRef hint);
  const Expr* integer_power(const Expr* base, const Expr* exponent, Span op_span, TypeRef hint);
  const Expr* repeated_product(const Expr* base, int count, Span span);
  const Expr* logical(BinaryOp op, const Expr* left, const Expr* right, Span span);
  Overflow overflow() const { return program_.arithmetic.integers_wrap ? Overflow::Wraps : Overflow::Fails; }
  const Expr* folded(const Result<Number>& value, TypeRef type, Span span);

  // check_access.cpp
  const Expr* check_index(const syntax::Index& index, Span span);
  const Expr* index_array(const Expr* array, std::vector<Subscript> subscripts, Span span);
  const Expr* index_members(const Expr* base, const Expr* index, Span span);
  const Expr* check_member(const syntax::Member& member, Span span);
  const Expr* array_member(const Expr* array, const syntax::Name& name, Span span);
  const Expr* query(ArrayOp op, const Expr* array, Span span);
  const Expr* extract(const Expr* base, int index, Span span);
  const Expr* length(const Expr* value, Span span);
  const Expr* after(const Expr* evaluated, const Expr* result);
  const Expr* check_method(const syntax::Member& method, SyntaxList arguments, Span span);
  const Expr* check_view(const Expr* base, TypeRef type, Span span);
  const Expr* reshape(const Expr* array, const ExprList& extents, Span span);
  const Expr* check_reshape(const Expr* array, SyntaxList extents, Span span);

  // check_calls.cpp
  const Expr* check_call(const syntax::Call& call, Span span, TypeRef hint);
  const Expr* call_function(Function& callee, const syntax::Call& call, Span span);
  bool can_call(const syntax::Call& call, std::string_view name, FunctionKind kind, size_t parameters,
                Span declared, Span span);
  const Expr* make_call(const Function& callee, ExprList arguments, Span span);
  const Expr* check_conversion(TypeRef type, const syntax::Expr& argument, Span span);
  const Expr* construct(TypeRef type, SyntaxList arguments, Span span);
  std::string builtin_name(const syntax::Expr& callee);

  // check_fields.cpp
  const Expr* construct_by_name(TypeRef record, SyntaxList arguments, Span span);

  // check_vectors.cpp
  const Expr* with_values(const ExprList& values, Span span,
                          const std::function<const Expr*(const ExprList&)>& use);
  const Expr* fill_lanes(const Expr* lane, TypeRef vector, Span span);
  void broadcast(ExprList& operands);
  TypeRef mask_of(TypeRef vector) { return types_.named(cat("boolx", vector->members.size())); }
  const Expr* call_on_lanes(std::span<const Builtin* const> rows, SyntaxList arguments, ExprList& checked,
                            TypeRef vector, Span span);
  const Expr* check_product(recipe::Form form, SyntaxList arguments, Span span);
  const Expr* check_mask_test(recipe::Form form, SyntaxList arguments, Span span);

  // check_builtins.cpp
  const Expr* check_array_at(SyntaxList arguments, Span span);
  const Expr* call_builtin(std::span<const Builtin> overloads, SyntaxList arguments, Span span, TypeRef hint);
  TypeRef check_generic_arguments(const Signature& signature, TypeSet allowed, SyntaxList arguments,
                                  TypeRef hint, ExprList& checked);
  const Expr* fold_builtin_call(std::string_view name, const ExprList& arguments, TypeRef generic, Span span);
  const Expr* builtin_argument(const SignatureParameter& parameter, TypeRef generic, const Expr* argument);
  const Expr* build_builtin(const Builtin& builtin, TypeRef generic, const ExprList& arguments, Span span);
  TypeRef signature_type(std::string_view text, TypeRef generic, Span span);
  const Expr* check_view_of(const syntax::Expr& argument, Span span);
  const Expr* check_form(recipe::Form form, SyntaxList arguments, Span span);
  const Expr* builtin_value(const Builtin& builtin, int axis, Span span);
  void require_sm(int sm, std::string_view feature, Span span);

 private:
  const Target& target_;
  SourceMap& sources_;
  Reporter& reporter_;
  Program& program_;
  TypeTable& types_;

  Context context_;
  int depth_ = 0;  // of expressions and declarations under way
  std::set<std::pair<const Function*, std::string_view>> too_new_;  // features already reported
  int64_t errors_found_ = 0;
  std::deque<Global> globals_;
  std::map<const syntax::File*, Globals> files_;
  std::deque<PendingBody> pending_;
  std::unordered_map<const syntax::Expr*, std::optional<TypeKind>> literal_kinds_;

  std::unique_ptr<syntax::File> library_file_;
  Globals* library_ = nullptr;
  Instances instances_;
};

}  // namespace kirc::kir
