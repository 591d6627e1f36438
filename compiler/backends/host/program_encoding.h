// A program that is not loaded yet, as bytes.
#pragma once

#include "compiler/backends/host/program.h"

namespace kirc::host {

std::string encode_program(const Program& program);

// Null unless the bytes hold just a program.
std::unique_ptr<Program> decode_program(std::string_view bytes);

}  // namespace kirc::host
