#include "tools/kirc/commands.h"

int main(int argc, char** argv) { return kirc::command::run_command_line({argv + 1, argv + argc}); }
