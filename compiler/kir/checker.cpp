#include "compiler/kir/checker.h"

#include "compiler/kir/checker_state.h"
#include "compiler/kir/memory_rules.h"
#include "compiler/kir/stated_rules.h"

namespace kirc::kir {

void Checker::check_files(std::span<const std::unique_ptr<syntax::File>> files) {
  for (const auto& file : files) {
    Globals& globals = files_.emplace_back();
    add_globals(*file, globals);
    for (const syntax::Item& item : file->items) {
      if (!item.name.text.empty()) resolve(globals.at(item.name.text), globals, item.name.span);
    }
  }
  // Checking a body may add those of library functions.
  for (; !pending_.empty() && !reporter_.is_full(); pending_.pop_front())
    check_body(std::move(pending_.front()));
  context_ = {};
  check_linkage();
}

std::unique_ptr<Program> check(std::span<const std::unique_ptr<syntax::File>> files, const Target& target,
                               SourceMap& sources, Reporter& reporter) {
  auto program = std::make_unique<Program>();
  program->arithmetic = stated_arithmetic(files, reporter);
  Checker(target, sources, reporter, *program).check_files(files);
  check_memory_rules(*program, reporter);
  return program;
}

}  // namespace kirc::kir
