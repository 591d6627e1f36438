#include <algorithm>
#include <sstream>

#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "kirc/cache.h"
#include "kirc/files.h"
#include "kirc/package.h"
#include "tools/kirc/commands.h"

namespace kirc::command {
namespace {

bool is_identifier(std::string_view name) {
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

std::string to_header(std::string_view name, std::string_view package) {
  std::string text =
      cat("/* Written by `kirc embed`. Load it with kirc_load_package or Device::load_package. */\n",
          "#pragma once\n\nstatic const unsigned char ", name, "[] = {");
  constexpr size_t bytes_on_a_line = 24;
  for (size_t at = 0; at < package.size(); ++at)
    text += cat(at % bytes_on_a_line == 0 ? "\n" : "", static_cast<unsigned char>(package[at]), ',');
  return text + "\n};\n";
}

// The package keeps them for whoever loads it, but the author is here.
Status show_warnings(Inputs inputs, const std::string& arch) {
  inputs.options.arch = arch;
  inputs.options.link.clear();
  show(KIRC_TRY(compile_cached(inputs.sources, inputs.options)).diagnostics);
  return {};
}

}  // namespace

Status embed_files(CompileSettings settings, const std::string& name, const std::string& output) {
  if (!is_identifier(name))
    return Error(ErrorKind::Option, cat("--name is a C identifier, not ", quote(name)));
  KIRC_CHECK(check_output(settings, output));
  std::vector<std::string> archs;
  std::istringstream listed(settings.options.arch);
  for (std::string arch; std::getline(listed, arch, ',');) archs.push_back(arch);
  if (archs.size() > 1) settings.options.arch.clear();
  const Inputs inputs = KIRC_TRY(read_inputs(settings));
  if (archs.size() <= 1) archs = {inputs.options.arch};
  const std::string package = KIRC_TRY(make_package(inputs.sources, inputs.options, archs));
  KIRC_CHECK(show_warnings(inputs, archs.back()));
  return write_file(output, to_header(name, package));
}

}  // namespace kirc::command
