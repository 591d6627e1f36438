#include "compiler/toolkit/resource_usage.h"

#include <llvm/ADT/StringExtras.h>

#include "compiler/ptx/lexer.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "compiler/toolkit/process.h"
#include "kirc/files.h"

namespace kirc {
namespace {

using llvm::StringRef;

// `Used 10 registers, used 0 barriers, 1024 bytes smem`
void read_amounts(StringRef line, FunctionUsage& usage) {
  for (StringRef part : llvm::split(line, ',')) {
    part = part.trim();
    part.consume_front("Used ");
    int64_t value = 0;
    if (part.consumeInteger(10, value)) continue;
    if (part == " registers") usage.registers = value;
    if (part == " bytes smem") usage.shared = value;
    if (part == " bytes spill stores") usage.spill_stores = value;
    if (part == " bytes spill loads") usage.spill_loads = value;
    if (part == " bytes stack frame" || part == " bytes cumulative stack size")
      usage.stack = std::max(usage.stack, value);
  }
}

// The first few complaints, with the source's name for the temporary file's.
std::string complaints(StringRef log, StringRef input, std::string_view name) {
  constexpr size_t most_lines = 5;
  std::vector<std::string> lines;
  for (const StringRef line : llvm::split(log.trim(), '\n')) {
    if (line.starts_with("ptxas info") || line.contains("aborted due to errors") ||
        lines.size() == most_lines)
      continue;
    const auto [before, after] = line.split(input);
    lines.push_back(line.contains(input) ? cat(name, after.str()) : line.str());
  }
  return join(lines, "\n");
}

bool replace_version(std::string& ptx, StringRef version) {
  for (const StringRef line : llvm::split(ptx, '\n')) {
    StringRef rest = line.ltrim();
    if (!rest.consume_front(".version")) continue;
    const StringRef number = rest.ltrim().take_while([](char c) { return llvm::isDigit(c) || c == '.'; });
    ptx.replace(number.data() - ptx.data(), number.size(), version);
    return true;
  }
  return false;
}

}  // namespace

ResourceUsage ResourceUsage::parse(std::string_view log) {
  ResourceUsage usage;
  std::string kernel;
  FunctionUsage* current = nullptr;
  for (StringRef line : llvm::split(log, '\n')) {
    if (line.starts_with("ptxas info")) line = line.split(':').second.trim();
    if (line.consume_front("Compiling entry function '")) {
      kernel = line.split('\'').first;
    } else if (line.consume_front("Function properties for ")) {
      current = &usage.functions_[{line.str(), kernel}];
    } else if (line.starts_with("Used ")) {
      read_amounts(line, usage.functions_[{kernel, kernel}]);
    } else if (current != nullptr && line.contains("stack frame")) {
      read_amounts(line, *current);
    }
  }
  return usage;
}

const FunctionUsage* ResourceUsage::find(std::string_view function, std::string_view kernel) const {
  auto found = functions_.find({cat(function), cat(kernel)});
  if (found == functions_.end()) found = functions_.lower_bound({cat(function), ""});
  return found != functions_.end() && found->first.first == function ? &found->second : nullptr;
}

Result<ResourceUsage> ask_ptxas(const Located& ptxas, const Source& ptx, std::string_view arch,
                                const std::vector<std::string>& flags) {
  const ScratchFolder scratch = KIRC_TRY(ScratchFolder::create());
  const std::string input = scratch.file("kernel.ptx");
  std::string text = KIRC_TRY(ptx::to_ascii(ptx));
  std::vector<std::string> arguments{"-v", cat("-arch=", arch), "-o", scratch.file("kernel.cubin"), input};
  llvm::append_range(arguments, flags);
  const auto assemble = [&]() -> Result<ProgramResult> {
    KIRC_CHECK(write_file(input, text));
    return run_program(ptxas.path, arguments);
  };
  ProgramResult result = KIRC_TRY(assemble());
  // Compilers write their toolkit's version, whether or not the code needs it.
  const StringRef newest = StringRef(result.output).split("current version is '").second.split('\'').first;
  std::string lowered;
  if (result.status != 0 && !newest.empty() && replace_version(text, newest)) {
    lowered = cat(" when it is read as PTX ", newest.str());
    result = KIRC_TRY(assemble());
  }
  if (result.status == 0) return ResourceUsage::parse(result.output);
  const StringRef log = result.output;
  const bool is_unknown = log.contains("Unsupported .version") || log.contains("'gpu-name'");
  // A later ptxas may take what this one rejects in a later version.
  return Error(is_unknown || !lowered.empty() ? ErrorKind::Environment : ErrorKind::Input,
               cat(describe(ptxas),
                   is_unknown ? " does not know this version or target" : " rejects the PTX" + lowered, ":\n",
                   complaints(log, input, ptx.name)));
}

}  // namespace kirc
