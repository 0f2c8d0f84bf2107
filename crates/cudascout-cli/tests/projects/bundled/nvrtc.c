#include <nvrtc.h>
#include <stdio.h>

static char ptx[1 << 16];

int main(void) {
    nvrtcProgram program;
    const char *source = "extern \"C\" __global__ void kernel(float *x) { *x = sinf(*x); }";
    if (nvrtcCreateProgram(&program, source, "kernel.cu", 0, NULL, NULL)) return 1;
    if (nvrtcCompileProgram(program, 0, NULL) || nvrtcGetPTX(program, ptx)) return 2;
    puts(ptx);
    return 0;
}
