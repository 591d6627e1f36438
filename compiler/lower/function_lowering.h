// The state of lowering one function, shared by the files that lower each kind of construct.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <unordered_map>

#include "compiler/kir/builtins.h"
#include "compiler/lower/module_lowering.h"
#include "compiler/support/failure.h"

namespace kirc::lowering {

// Something that can be assigned. A tuple or an array variable has a place for each member or leaf; anything
// else lies at an address.
struct Place {
  TypeRef type = nullptr;
  llvm::Value* address = nullptr;
  llvm::Align alignment;
  bool is_variable = false;  // it will live in registers, so wide accesses only get in the way
  std::vector<Place> parts;
};

struct ArrayValue {
  llvm::Value* data;
  Leaves shape;
  Leaves strides;

  static ArrayValue from(llvm::ArrayRef<llvm::Value*> leaves);
  Leaves leaves() const;
};

class FunctionLowering {
 public:
  FunctionLowering(ModuleLowering& module, const kir::Function& source, llvm::Function& function);

  void run();

 private:
  using Value = llvm::Value;

  struct LoopTargets {
    llvm::BasicBlock* next;
    llvm::BasicBlock* exit;
  };

  // lower_functions.cpp
  void locate(Span span);
  llvm::BasicBlock* new_block(const char* name);
  void start_block(llvm::BasicBlock* block);
  void receive_parameters();
  Leaves from_abi(TypeRef type, llvm::ArrayRef<Value*>& values);
  void to_abi(TypeRef type, llvm::ArrayRef<Value*> leaves, Leaves& out);
  Leaves lower(const kir::Call& call, const kir::Expr& expr);
  void lower(const kir::Return& statement);

  // lower_statements.cpp
  void lower(const kir::Block& block);
  void lower(const kir::Declare& declare);
  void lower(const kir::Assign& assign);
  void lower(const kir::If& statement);
  void lower(const kir::Loop& loop);
  void lower(const kir::Jump& jump);
  void lower(const kir::Assert& statement);
  void lower(const kir::Evaluate& statement);
  llvm::BranchInst* lower_while(const kir::Expr& condition, const kir::Block& body, LoopTargets targets);
  llvm::BranchInst* lower_range(const kir::Range& range, const kir::Block& body, LoopTargets targets);
  void lower_loop_body(const kir::Block& body, LoopTargets targets);
  void fail_unless(Value* holds, FailureKind kind, std::string_view text, Value* value, Value* limit);

  // lower_places.cpp
  void bind(const kir::Variable& variable, const Leaves& value);
  llvm::AllocaInst* new_alloca(llvm::Type* type, llvm::Align alignment, std::string_view name = {});
  Place new_place(TypeRef type, std::string_view name = {});
  bool has_place(const kir::Expr& expr) const;
  Place place_of(const kir::Expr& expr);
  Place member_of(const Place& whole, size_t index);
  Place offset_place(const Place& whole, TypeRef type, int64_t offset);
  Place choose_place(Value* condition, const Place& then, const Place& otherwise);
  void for_each_scalar(const Place& place, llvm::function_ref<void(const Place&)> visit);
  Leaves load(const Place& place);
  void store(const Place& place, llvm::ArrayRef<Value*> leaves);
  bool is_copied_in_place(const kir::Expr& value) const;
  void copy(const Place& to, const Place* from, bool backwards = false);
  bool holds_copy_in_place(const kir::Expr& value) const;
  void initialise(const Place& variable, const kir::Expr& value);
  void assign_in_place(const kir::Expr& place, const kir::Expr& value);
  llvm::ArrayRef<Value*> member_leaves(TypeRef type, llvm::ArrayRef<Value*> leaves, size_t index) const;
  Value* to_bits(llvm::ArrayRef<Value*> leaves);
  Leaves from_bits(Value* bits, TypeRef type);

  // lower_arrays.cpp
  ArrayValue contiguous_array(Value* data, Leaves shape, TypeRef type);
  ArrayValue fixed_array(Value* data, TypeRef type);
  Leaves declared_array(const kir::Variable& array);
  Value* multiply_offsets(Value* a, Value* b);
  Value* product(llvm::ArrayRef<Value*> factors);
  bool checks_bounds(const kir::Expr& indexed) const;
  Value* lower_index(const kir::Expr& index, Value* extent, const kir::Expr& indexed, int axis);
  Value* slice_bound(const kir::Expr* bound, Value* extent, Value* backward, Value* missing);
  Value* wide_integer(const kir::Expr& expr);
  ArrayValue subscript(const kir::Index& index);
  std::string name_of(const kir::Expr& array) const;
  Leaves lower(const kir::Index& index, const kir::Expr& expr);
  Leaves lower(const kir::ArrayQuery& query, const kir::Expr& expr);
  Leaves reshape(const kir::ArrayQuery& query, const ArrayValue& array, TypeRef type);

  // lower_expressions.cpp
  Leaves lower(const kir::Expr& expr);
  Value* lower_scalar(const kir::Expr& expr) { return lower(expr).front(); }
  Leaves lower_all(std::span<const kir::Expr* const> expressions);
  Leaves lower(const kir::Constant& constant, const kir::Expr& expr);
  Leaves lower(const kir::Zero& zero, const kir::Expr& expr);
  Leaves lower(const kir::Read& read, const kir::Expr& expr);
  Leaves lower(const kir::Conditional& node, const kir::Expr& expr);
  Leaves lower(const kir::Bind& node, const kir::Expr& expr);
  Leaves lower(const kir::BitCast& node, const kir::Expr& expr);
  Leaves lower(const kir::Aggregate& node, const kir::Expr& expr);
  Leaves lower(const kir::Extract& node, const kir::Expr& expr);
  Leaves lower(const kir::Select& node, const kir::Expr& expr);
  Leaves lower(const kir::ElementView& node, const kir::Expr& expr);
  Leaves lower(const kir::Print& print, const kir::Expr& expr);
  Leaves lower(const kir::InlinePtx& node, const kir::Expr& expr);
  void format_value(TypeRef type, llvm::ArrayRef<Value*> leaves, std::string& format, Leaves& arguments);

  // lower_arithmetic.cpp
  Leaves lower(const kir::Unary& node, const kir::Expr& expr);
  Leaves lower(const kir::Binary& node, const kir::Expr& expr);
  Leaves lower(const kir::Convert& node, const kir::Expr& expr);
  Value* compare(kir::BinaryOp op, Value* a, Value* b, TypeRef type);
  bool must_not_overflow(TypeRef type) const;
  Value* integer_operation(kir::BinaryOp op, Value* a, Value* b, TypeRef type);
  Value* integer_division(kir::BinaryOp op, Value* a, Value* b, TypeRef type);
  Value* shift(kir::BinaryOp op, Value* value, Value* count, TypeRef type);
  Value* float_operation(kir::BinaryOp op, Value* a, Value* b);
  Leaves complex_operation(kir::BinaryOp op, const Leaves& a, const Leaves& b);
  Value* convert(Value* value, TypeRef from, TypeRef to);
  Value* to_half(Value* value, TypeRef from, TypeRef to);
  Value* widen_half(Value* value);
  Value* approximate(Value* operation, bool is_asked_for = false) const;

  // lower_builtins.cpp
  Leaves lower(const kir::BuiltinCall& call, const kir::Expr& expr);
  Leaves through_f32(Leaves arguments, TypeRef result,
                     llvm::function_ref<Leaves(const Leaves&, const LeafTypes&)> compute);
  Leaves call_libdevice(std::string_view name, Leaves arguments, llvm::ArrayRef<llvm::Type*> results);
  Leaves call_math(const kir::recipe::Libdevice& recipe, const Leaves& arguments, TypeRef result);
  Leaves call_intrinsic(std::string_view name, Leaves arguments);
  Value* read_register(std::string_view name, std::string_view axis);
  Leaves shuffle(std::string_view mode, const Leaves& arguments, TypeRef type);
  Leaves barrier(std::string_view reduction, const Leaves& arguments);
  Leaves cached_access(std::string_view hint, const Leaves& arguments, TypeRef type);
  Value* atomic_update(std::string_view operation, Value* address, Value* value);
  Leaves lower_special(kir::recipe::Special special, const Leaves& arguments, TypeRef generic,
                       TypeRef result);
  void copy_async(Value* to, Value* from, TypeRef type);

  ModuleLowering& module_;
  const kir::Function& source_;
  llvm::Function& function_;
  llvm::IRBuilder<> builder_;
  const bool fastmath_;
  llvm::DISubprogram* subprogram_ = nullptr;
  llvm::BasicBlock* allocas_ = nullptr;
  std::unordered_map<const kir::Variable*, Leaves> values_;
  std::unordered_map<const kir::Variable*, Place> places_;
  std::vector<LoopTargets> loops_;
};

}  // namespace kirc::lowering
