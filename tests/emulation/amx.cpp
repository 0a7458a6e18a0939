// Makes a build of the drop-in behave as on a CPU with AMX.
#include "platform/amx.hpp"

bool cliffless::defers_to_amx() { return true; }
