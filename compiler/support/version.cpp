#include "kirc/compile.h"

std::string_view kirc::version() { return KIRC_VERSION; }
