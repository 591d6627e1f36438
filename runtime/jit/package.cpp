#include "runtime/jit/package.h"

#include <unistd.h>

#include "compiler/support/llvm_guard.h"
#include "compiler/support/target.h"
#include "compiler/support/try.h"
#include "kirc/cache.h"
#include "runtime/jit/archive.h"

namespace kirc {
namespace {

constexpr std::string_view any_header = "kirc package ";
constexpr std::string_view header = "kirc package 2\n";
constexpr std::string_view first_header = "kirc package 1\n";

// In format 1 a kernel has no assumptions.
struct FirstKernel {
  KernelInfo info;
};

struct FirstCompiled {
  Compiled rest;
  std::vector<FirstKernel> kernels;
};

void for_fields(FirstKernel& value, auto visit) {
  KernelInfo& info = value.info;
  visit(info.name, info.parameters, info.block, info.max_threads, info.cooperative, info.recursive);
}

void for_fields(FirstCompiled& value, auto visit) {
  visit(value.rest.output, value.kernels, value.rest.diagnostics, value.rest.uses_libdevice);
}

bool decode_first_format(std::string_view content, jit::Package& package, jit::NamedOptions& named) {
  std::map<std::string, FirstCompiled> ptx;
  if (!jit::decode(content, package.sources, named, ptx)) return false;
  for (auto& [arch, old] : ptx) {
    Compiled& compiled = package.ptx[arch] = std::move(old.rest);
    for (FirstKernel& kernel : old.kernels) compiled.kernels.push_back(std::move(kernel.info));
  }
  return true;
}

}  // namespace

Result<std::string> make_package(std::span<const Source> sources, const CompileOptions& options,
                                 std::span<const std::string> archs) {
  return guard_llvm([&]() -> Result<std::string> {
    CompileOptions unlinked = options;
    unlinked.link.clear();
    if (archs.empty()) {
      if (unlinked.arch.empty()) unlinked.arch = "sm_90";  // it has every feature of the language
      KIRC_CHECK(compile_cached(sources, unlinked, Stage::Llvm));
    }
    std::map<std::string, Compiled> ptx;
    for (const std::string& arch : archs) {
      unlinked.arch = KIRC_TRY(find_target(arch)).name;
      ptx[unlinked.arch] = KIRC_TRY(compile_cached(sources, unlinked));
    }
    jit::NamedOptions named = jit::to_named_options(options);
    named.erase("arch");
    return cat(header, jit::seal(header, jit::encode(sources, named, ptx)));
  });
}

Result<jit::Package> jit::read_package(std::string_view bytes) {
  const auto refusal = [](std::string message) { return Error(ErrorKind::Input, std::move(message)); };
  if (!bytes.starts_with(any_header)) return refusal("this is not a kirc package");
  const std::string too_new = cat("the package was made by a newer kirc than ", version());
  const bool is_first = bytes.starts_with(first_header);
  if (!is_first && !bytes.starts_with(header) && bytes.size() >= header.size()) return refusal(too_new);
  const auto content =
      unseal(is_first ? first_header : header, bytes.substr(std::min(header.size(), bytes.size())));
  Package package;
  NamedOptions named;
  if (!content || !(is_first ? decode_first_format(*content, package, named)
                             : decode(*content, package.sources, named, package.ptx)))
    return refusal("the package is cut off or damaged");
  const std::optional<CompileOptions> options = from_named_options(named);
  if (!options) return refusal(too_new);
  package.options = *options;
  auto& [libdevice, libnvvm, ptxas] = package.options.toolkit;
  for (std::string* path : {&libdevice, &libnvvm, &ptxas}) {
    if (::access(path->c_str(), F_OK) != 0) path->clear();
  }
  return package;
}

}  // namespace kirc
