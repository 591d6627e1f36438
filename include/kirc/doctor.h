// A check of the machine's set-up.
#pragma once

#include <string>
#include <vector>

#include "kirc/compile.h"

namespace kirc {

enum class Health : uint8_t {
  Ok,
  Absent,  // kirc works without it, but does less
  Broken,  // there, or named by a setting, but not usable
};

struct Finding {
  std::string subject;  // "driver", "libdevice", "backend nvptx"...
  Health health = Health::Ok;
  std::string summary;
  std::string version;
  std::string path;
  std::string details;  // where it was looked for, or what it reported
  std::string remedy;   // one command
};

// Looks for each component, and compiles and runs a small kernel through each backend.
KIRC_API std::vector<Finding> examine_set_up(const ToolkitPaths& paths = {});

KIRC_API std::string to_json(const std::vector<Finding>& findings);

}  // namespace kirc
