#include "compiler/toolkit/assembler.h"

#include <llvm/ADT/StringExtras.h>

#include <filesystem>

#include "compiler/options/resolve.h"
#include "compiler/ptx/lexer.h"
#include "compiler/support/elf.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "compiler/toolkit/process.h"
#include "kirc/files.h"

namespace kirc {
namespace {

Result<std::string> run_tool(const Located& tool, const std::vector<std::string>& arguments,
                             const std::string& scratch = {}) {
  const Result<ProgramResult> result = run_program(tool.path, arguments);
  if (!result) return Error(result.error()).note("it is " + describe(tool));
  if (result->status == 0) return result->output;
  std::string log = llvm::StringRef(result->output).trim().str();
  for (size_t at = 0; !scratch.empty() && (at = log.find(scratch, at)) != std::string::npos;)
    log.erase(at, scratch.size());
  return Error(ErrorKind::Input, cat(describe(tool), " failed:\n", log));
}

}  // namespace

bool is_defined_by_driver(std::string_view function) {
  return llvm::is_contained<std::string_view>({"vprintf", "__assertfail", "malloc", "free"}, function);
}

std::vector<std::string> undefined_functions(std::string_view ptx) {
  std::vector<std::string> names;
  for (llvm::StringRef line : llvm::split(ptx, '\n')) {
    if (!line.consume_front(".extern .func")) continue;
    line = line.ltrim();
    const llvm::StringRef name =
        (line.starts_with('(') ? line.split(')').second : line).split('(').first.trim();
    if (!is_defined_by_driver(name)) names.push_back(name.str());
  }
  return names;
}

Result<std::string> assemble(const std::string& ptx, const Target& target, const CompileOptions& options) {
  const Located ptxas = KIRC_TRY(locate(Component::Ptxas, options.toolkit, target.sm));
  const ScratchFolder scratch = KIRC_TRY(ScratchFolder::create());
  const std::string arch = cat("-arch=", target.name);
  // Code that is meant to be linked, now or by the user, must be relocatable.
  const bool relocatable = !options.link.empty() || !undefined_functions(ptx).empty() ||
                           ptx.find("\n.visible .func") != std::string::npos;
  const auto to_cubin = [&](const Source& code, const std::string& stem) -> Result<std::string> {
    const std::string cubin = scratch.file(stem + ".cubin");
    const std::string input = is_cubin(code.text) ? cubin : scratch.file(stem + ".ptx");
    const std::string content = input == cubin ? code.text : KIRC_TRY(ptx::to_ascii(code));
    KIRC_CHECK(write_file(input, content));
    std::vector<std::string> arguments{arch, "-o", cubin, input};
    if (relocatable) arguments.emplace_back("-c");
    if (wants_line_info(options)) arguments.emplace_back("-lineinfo");
    if (input != cubin) KIRC_CHECK(run_tool(ptxas, arguments, scratch.file("")));
    return cubin;
  };
  const std::string own = KIRC_TRY(to_cubin({"the PTX", ptx}, "kernel"));
  if (options.link.empty()) return read_file(own);

  std::vector<std::string> arguments{arch, "-o", scratch.file("linked.cubin"), own};
  for (const Source& linked : options.link) {
    const Result<std::string> cubin = to_cubin(linked, cat("link", arguments.size() - 3));
    if (!cubin) return Error(cubin.error()).note("while assembling " + quote(linked.name));
    arguments.push_back(*cubin);
  }
  const Located nvlink{std::filesystem::path(ptxas.path).replace_filename("nvlink"), ptxas.origin};
  KIRC_CHECK(run_tool(nvlink, arguments, scratch.file("")));
  return read_file(arguments[2]);
}

Result<std::string> ptxas_version(const Located& ptxas) {
  const std::string output = KIRC_TRY(run_tool(ptxas, {"--version"}));
  const llvm::StringRef version = llvm::StringRef(output).split("release ").second.split(',').first;
  if (version.empty()) return Error(ErrorKind::Environment, describe(ptxas) + " is not ptxas");
  return version.str();
}

}  // namespace kirc
