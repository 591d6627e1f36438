#include "compiler/kir/checker.h"

#include "compiler/kir/generics.h"
#include "compiler/kir/memory_rules.h"
#include "compiler/kir/stated_rules.h"

namespace kirc::kir {
namespace {

bool is_kernel(const syntax::Item& item) {
  const auto* function = std::get_if<syntax::Function>(&item.node);
  return function != nullptr ? function->kind == FunctionKind::Kernel && !function->is_generic()
                             : std::holds_alternative<syntax::KernelInstance>(item.node);
}

// `peaks` in `peaks[f32](...)`
syntax::Name generic_name(const syntax::Expr& expr) {
  if (const auto* call = expr.as<syntax::Call>()) return generic_name(*call->callee);
  if (const auto* index = expr.as<syntax::Index>()) return generic_name(*index->base);
  const auto* name = expr.as<syntax::Reference>();
  return {name != nullptr ? name->name : "", expr.span};
}

// A record among `globals` that has the same fields, or else `record` itself.
TypeRef declared_twin(TypeRef record, const Globals& globals) {
  for (const auto& [name, global] : globals) {
    const std::optional<Symbol>& symbol = global->symbol;
    const auto* type = symbol ? std::get_if<TypeRef>(&symbol->meaning) : nullptr;
    if (type != nullptr && (*type)->is(TypeKind::Record) &&
        same_representation(to_public(*type), to_public(record)))
      return *type;
  }
  return record;
}

}  // namespace

void Checker::check_files(std::span<const std::unique_ptr<syntax::File>> files,
                          const InstanceRequest* request) {
  for (const auto& file : files) {
    Globals& globals = add_globals(*file);
    for (const syntax::Item& item : file->items) {
      if (const auto* assertion = std::get_if<syntax::Assert>(&item.node)) {
        within({.globals = &globals}, [&] { return check_static_assert(*this, *assertion); });
      } else if (!item.name.text.empty() && !file->is_standard && (request == nullptr || !is_kernel(item))) {
        resolve(*globals.at(item.name.text), item.name.span);
      }
    }
  }
  if (request != nullptr) check_request(*request, files);
  // Checking a body may add those of instances.
  for (; !pending_.empty() && !reporter_.is_full(); pending_.pop_front())
    check_body(std::move(pending_.front()));
  context_ = {};
  check_linkage();
}

// The request sees the names of the first source that has the kernel.
void Checker::check_request(const InstanceRequest& request,
                            std::span<const std::unique_ptr<syntax::File>> files) {
  const syntax::Name name = generic_name(*request.generic);
  const auto home = std::ranges::find_if(
      files, [&](const auto& file) { return file->is_given && files_.at(file.get()).contains(name.text); });
  if (home == files.end()) return error(name.span, cat("there is no generic kernel ", quote(name.text)));
  const Globals& declared = files_.at(home->get());
  Globals& globals = add_globals(*request.file);
  globals.insert(declared.begin(), declared.end());
  for (const syntax::Item& item : request.file->items) {
    if (!std::holds_alternative<syntax::Record>(item.node)) continue;
    Global& global = *globals.at(item.name.text);
    const Symbol symbol = resolve(global, item.name.span);
    if (const auto* record = std::get_if<TypeRef>(&symbol.meaning);
        record != nullptr && (*record)->is_storable())
      global.symbol = {symbol.span, declared_twin(*record, declared)};
  }
  // At run time the kernel is placed where it is written.
  const syntax::Name placed{name.text, declared.at(name.text)->item->name.span};
  within({.globals = &globals}, [&] { return instantiate_kernel(*this, placed, *request.generic); });
}

Checker::Checkpoint Checker::checkpoint() const {
  const Function& function = *context_.function;
  return {reporter_,
          too_new_,
          errors_found_,
          instances_.constants_wanted,
          pending_.size(),
          function.callees.size(),
          function.memory.size(),
          function.calls_grid_sync};
}

void Checker::go_back_to(const Checkpoint& earlier) {
  reporter_ = earlier.reporter;
  too_new_ = earlier.too_new;
  errors_found_ = earlier.errors_found;
  instances_.constants_wanted = earlier.constants_wanted;
  // A builtin that was passed as a function stays, and so must the library's functions that it calls.
  const auto dropped =
      std::partition(pending_.begin() + static_cast<ptrdiff_t>(earlier.pending), pending_.end(),
                     [](const PendingBody& body) { return body.function->is_library; });
  for (auto body = dropped; body != pending_.end(); ++body)
    instances_.uncalled.emplace(body->function, std::move(*body));
  pending_.erase(dropped, pending_.end());
  Function& function = *context_.function;
  function.callees.resize(earlier.callees);
  function.memory.resize(earlier.memory);
  function.calls_grid_sync = earlier.calls_grid_sync;
}

std::unique_ptr<Program> check(std::span<const std::unique_ptr<syntax::File>> files, const Target& target,
                               SourceMap& sources, Reporter& reporter, const InstanceRequest* request) {
  auto program = std::make_unique<Program>();
  program->arithmetic = stated_arithmetic(files, reporter);
  Checker(target, sources, reporter, *program).check_files(files, request);
  check_memory_rules(*program, reporter);
  return program;
}

}  // namespace kirc::kir
