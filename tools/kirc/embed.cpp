#include <algorithm>
#include <sstream>

#include "compiler/support/text.h"
#include "compiler/support/try.h"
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
  return write_file(output, to_header(name, KIRC_TRY(make_package(inputs.sources, inputs.options, archs))));
}

}  // namespace kirc::command
