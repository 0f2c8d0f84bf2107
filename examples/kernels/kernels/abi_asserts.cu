// The build fails here if the header stops matching what Rust asserts of the same type.
#include <kernel_abi.h>

static_assert(sizeof(Floats) == 16, "Floats must be a pointer and a length");
static_assert(offsetof(Floats, len) == 8, "the length must follow the pointer");
