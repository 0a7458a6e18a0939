#pragma once

#define CLIFFLESS_API __attribute__((visibility("default")))
