// Makes a build of the drop-in behave as on a CPU with AMX.
#include "platform/deference.hpp"

cliffless::Deference cliffless::deference_to_host() { return {true, true}; }
