#include "compiler/backends/host/program_encoding.h"

#include "compiler/support/encoding.h"

namespace kirc::host {

// The encoding finds these in the namespace of their argument.
constexpr Operation last_of(Operation) { return Operation::Unreachable; }
constexpr Reading last_of(Reading) { return Reading::OnlyCompared; }
constexpr ArrayKind last_of(ArrayKind) { return ArrayKind::Constant; }

void for_fields(encoding::Is<Site> auto& value, auto visit) {
  auto& [operation, array, alignment, reading, bits, later_returns, file, line, column] = value;
  visit(operation, array, alignment, reading, bits, later_returns, file, line, column);
}

void for_fields(encoding::Is<Array> auto& value, auto visit) {
  auto& [kind, name, element_size, extents, size, place, grain, is_written] = value;
  visit(kind, name, element_size, extents, size, place, grain, is_written);
}

void for_fields(encoding::Is<Kernel> auto& value, auto visit) {
  auto& [entry, site, arguments, unsupported] = value;
  visit(site, arguments, unsupported);
}

// Its sources are stored beside it.
void for_fields(encoding::Is<Program> auto& value, auto visit) {
  auto& [kernel_infos, kernels, diagnostics, sources, sites, arrays, static_shared_bytes, frame_bytes,
         has_calls, uses_libdevice, object, code] = value;
  visit(kernel_infos, kernels, diagnostics, sites, arrays, static_shared_bytes, frame_bytes, has_calls,
        uses_libdevice, object);
}

std::string encode_program(const Program& program) {
  std::vector<Source> quoted;
  quoted.reserve(program.sources.size());
  for (FileId file = 0; file < program.sources.size(); ++file)
    quoted.push_back({std::string(program.sources.name(file)), std::string(program.sources.text(file))});
  return encoding::encode(program, quoted);
}

std::unique_ptr<Program> decode_program(std::string_view bytes) {
  auto program = std::make_unique<Program>();
  program->sites.clear();
  std::vector<Source> quoted;
  if (!encoding::decode(bytes, *program, quoted)) return nullptr;
  for (const Source& source : quoted) {
    if (!program->sources.add(source)) return nullptr;
  }
  return program;
}

}  // namespace kirc::host
