#include "compiler/kir/front_end.h"

#include "compiler/facts/facts.h"
#include "compiler/kir/checker.h"
#include "compiler/kir/parser.h"
#include "compiler/kir/printer.h"
#include "compiler/support/large_stack.h"
#include "compiler/support/try.h"

namespace kirc::kir {
namespace {

Status define(const std::string& name, const std::string& value,
              std::span<const std::unique_ptr<syntax::File>> files, SourceMap& source_map,
              Reporter& reporter) {
  std::vector<std::string_view> known;
  bool found = false;
  for (const auto& file : files) {
    for (syntax::Item& item : file->items) {
      auto* constant = std::get_if<syntax::Constant>(&item.node);
      if (constant == nullptr) continue;
      known.push_back(item.name.text);
      if (item.name.text != name) continue;
      const FileId text = KIRC_TRY(source_map.add({cat("<-D ", name, '>'), value}));
      constant->value = parse_expression(source_map, text, *file, reporter);
      found = true;
    }
  }
  if (found || reporter.has_errors()) return {};
  return Error(ErrorKind::Input,
               cat("-D ", name, ": no constant of that name is declared at the top of the file",
                   did_you_mean(name, known)));
}

Result<std::string> parse_and_print(const Source& source) {
  SourceMap source_map;
  Reporter reporter(source_map);
  const FileId text = KIRC_TRY(source_map.add(source));
  const auto file = parse_file(source_map, text, reporter);
  if (reporter.has_errors()) return Error(ErrorKind::Input, reporter.diagnostics());
  return print(*file, source_map);
}

// The layout follows the source's line breaks, and printing moves some, so it goes on until nothing moves.
Result<std::string> lay_out(Source source) {
  constexpr int most_rounds = 8;
  for (int round = 0; round < most_rounds; ++round) {
    Result<std::string> printed = parse_and_print(source);
    if (!printed && round == 0) return printed;
    if (!printed) {
      return Error(ErrorKind::Internal, cat("internal error: in the standard layout, ", quote(source.name),
                                            " does not parse: ", printed.error().diagnostics[0].message));
    }
    if (*printed == source.text) break;
    source.text = *std::move(printed);
  }
  return std::move(source.text);
}

// They can be read only once the parameters' types are known.
void check_assumptions(const Program& program, Reporter& reporter) {
  if (std::ranges::all_of(program.functions,
                          [](const Function& one) { return one.attributes.assumptions.empty(); }))
    return;
  const std::vector<KernelInfo> kernels = kernels_of(program);
  auto kernel = kernels.begin();
  for (const Function& function : program.functions) {
    if (function.kind != FunctionKind::Kernel) continue;
    const Quantities quantities(*kernel++);
    Facts facts(quantities.all.size());
    for (const auto& [text, span] : function.attributes.assumptions) {
      if (const Status added = add_facts(quantities, text, facts); !added)
        reporter.error(span, added.error().diagnostics[0].message);
    }
  }
}

}  // namespace

Result<CheckedSources> run_front_end(std::span<const Source> sources,
                                     const std::map<std::string, std::string>& defines, const Target& target,
                                     SourceMap& source_map) {
  Reporter reporter(source_map);
  CheckedSources checked;
  for (const Source& source : sources) {
    const FileId file = KIRC_TRY(source_map.add(source));
    checked.files.push_back(parse_file(source_map, file, reporter));
  }
  for (const auto& [name, value] : defines)
    KIRC_CHECK(define(name, value, checked.files, source_map, reporter));
  if (!reporter.is_full()) checked.program = check(checked.files, target, source_map, reporter);
  if (!reporter.has_errors()) check_assumptions(*checked.program, reporter);
  if (reporter.has_errors()) return Error(ErrorKind::Input, reporter.diagnostics());
  checked.warnings = reporter.diagnostics();
  return checked;
}

}  // namespace kirc::kir

kirc::Result<std::string> kirc::format(const Source& source) {
  return on_large_stack([&] { return kir::lay_out(source); });
}
