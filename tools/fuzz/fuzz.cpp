// libFuzzer's entry to each of kirc's own parsers: `kirc_fuzz --parser=NAME [libFuzzer's flags] FOLDER...`.
#include <cstdlib>
#include <iostream>

#include "compiler/kir/front_end.h"
#include "compiler/ptx/count.h"
#include "compiler/ptx/kernels.h"
#include "compiler/ptx/normal_form.h"
#include "compiler/support/large_stack.h"
#include "compiler/support/source_text.h"
#include "kirc/arrays.h"
#include "runtime/jit/archive.h"
#include "runtime/jit/package.h"
#include "runtime/testing/baseline.h"
#include "runtime/testing/plan.h"

namespace kirc {
namespace {

void require(bool holds, std::string_view what) {
  if (holds) return;
  std::cerr << "it does not hold that " << what << '\n';
  std::abort();
}

// An error must be the input's, and fit to print.
template <class Outcome>
bool accepts(const Outcome& outcome) {
  if (outcome) return true;
  const std::string text = outcome.error().text();
  require(!text.empty() && outcome.error().kind != ErrorKind::Internal, "this is a user's error: " + text);
  return false;
}

void fuzz_kir(const std::string& bytes) {
  const Source source{"fuzz.kir", bytes};
  accepts(on_large_stack([&]() -> Status {
    SourceMap map;
    const auto checked = kir::run_front_end({&source, 1}, {}, *find_target("sm_90"), map);
    return checked ? Status() : checked.error();
  }));
  if (const Result<std::string> formatted = format(source); accepts(formatted))
    require(accepts(format({source.name, *formatted})), "formatted KIR parses");
}

void fuzz_ptx(const std::string& bytes) {
  const Source saved{"fuzz.ptx", bytes};
  accepts(ptx::to_ascii(saved));
  const Result<std::string> text = decode_text(saved);
  if (!accepts(text)) return;
  const Source source{saved.name, *text};
  const Result<ptx::Module> module = ptx::read_module(source);
  if (!accepts(module)) return;
  for (const ptx::Root& root : ptx::roots_of(*module)) {
    ptx::count_instructions(*root.function);
    to_text(ptx::list_code(*module, ptx::reached_from(*module, *root.function)));
  }
}

void fuzz_npy(const std::string& bytes) {
  const Type real = Type::of(Scalar::F32);
  const Type record{.kind = Type::Kind::Record, .size = 8, .members = {{"a", real, 0}, {"b", real, 4}}};
  const Type vector{.kind = Type::Kind::Vector, .scalar = Scalar::F32, .lanes = 2, .size = 8};
  for (const Type& element : {real, Type::of(Scalar::C64), record, vector}) {
    Result<HostArray> array = parse_npy(bytes, element);
    if (!accepts(array)) continue;
    const HostArray turned = HostArray(*array).in_order(!array->is_fortran);
    const Result<HostArray> again = parse_npy(to_npy(turned), element);
    require(again && HostArray(*again).in_order(array->is_fortran).bytes == array->bytes,
            "an array is read back as it was written");
  }
}

void fuzz_directives(const std::string& bytes) {
  for (const char* name : {"fuzz.kir", "fuzz.ptx"}) {
    const Source source{name, bytes};
    accepts(regression::plan_cases(source));
  }
}

void fuzz_baseline(const std::string& bytes) {
  if (const auto snapshots = regression::parse_baseline({"fuzz.baseline", bytes}); accepts(snapshots))
    to_text(*snapshots);
}

// The bytes are what the digest seals, or nearly every input would stop at it.
void fuzz_archive(const std::string& bytes) {
  Compiled entry;
  if (std::string libdevice; jit::decode(bytes, entry, libdevice)) {
    require(jit::encode(entry, libdevice).size() == bytes.size(), "an entry is written as long as it was");
    for (const Diagnostic& diagnostic : entry.diagnostics) render(diagnostic);
  }
  constexpr std::string_view header = "kirc package 2\n";
  accepts(jit::read_package(cat(header, jit::seal(header, bytes))));
  accepts(jit::read_package(bytes));
}

struct Parser {
  std::string_view name;
  void (*fuzz)(const std::string&);
};

constexpr auto parsers = std::to_array<Parser>({{"kir", fuzz_kir},
                                                {"ptx", fuzz_ptx},
                                                {"npy", fuzz_npy},
                                                {"directives", fuzz_directives},
                                                {"baseline", fuzz_baseline},
                                                {"archive", fuzz_archive}});

const Parser*& chosen() {
  static const Parser* parser = nullptr;
  return parser;
}

}  // namespace
}  // namespace kirc

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using kirc::parsers;
  for (const char* argument : std::span(*arguments, *count)) {
    for (const kirc::Parser& parser : parsers) {
      if (argument == kirc::cat("--parser=", parser.name)) kirc::chosen() = &parser;
    }
  }
  if (kirc::chosen() != nullptr) return 0;
  std::cerr << "give --parser=" << kirc::join(parsers, "|", std::mem_fn(&kirc::Parser::name)) << '\n';
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  kirc::chosen()->fuzz(std::string(data, size));
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
