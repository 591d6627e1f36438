// A program in one string of bytes: its sources, its options, and PTX for some targets.
//
// Device::load_package() takes the newest PTX that the GPU runs, so it needs neither libdevice nor libNVVM.
// Any other device compiles the sources. Every later release reads a package.
#pragma once

#include "kirc/compile.h"

namespace kirc {

// With no `archs`, the sources are only checked.
KIRC_API Result<std::string> make_package(std::span<const Source> sources, const CompileOptions& options,
                                          std::span<const std::string> archs);

}  // namespace kirc
