// The real libNVVM, loaded at run time.
#pragma once

#include "compiler/toolkit/locate.h"

namespace kirc {

// Verifies the IR, then compiles it to PTX. `libdevice` may be empty. The first flag is the -arch.
Result<std::string> run_libnvvm(const Located& library, const std::string& ir, const std::string& libdevice,
                                const std::vector<std::string>& flags);

// The PTX version that it writes, 90 for 9.0. Only this tells its toolkit: nvvmVersion is 2.0 in all of them.
Result<int> libnvvm_ptx_version(const Located& library);

// What a module in its dialect starts with.
constexpr std::string_view nvvm_ir_header =
    "target datalayout = "
    "\"e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-"
    "v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64\"\n"
    "target triple = \"nvptx64-nvidia-cuda\"\n";

}  // namespace kirc
