#pragma once

#include <cliffless/export.hpp>

/// libcliffless.so exports it for the drop-in and the plug-in. It is no part of the API, and may
/// change in any release.
#define CLIFFLESS_FOR_FRONT_ENDS CLIFFLESS_API
