#pragma once

#include <stddef.h>

// Floats in device memory. `Floats` in src/lib.rs is its twin.
struct Floats {
    float *data;
    size_t len;
};
