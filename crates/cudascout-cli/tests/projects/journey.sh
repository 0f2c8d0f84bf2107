# What a new user does with an installed `cudascout`. It prints the release of the runtime.
set -eu
cudascout pin 13.0 >&2
cudascout install >&2
cat > app.cu <<'END'
#include <cstdio>
__global__ void kernel() {}
int main() { int version; cudaRuntimeGetVersion(&version); printf("%d", version); }
END
cudascout run --cache -- sh -ec 'nvcc -c app.cu; nvcc -c app.cu; nvcc -cudart shared app.o -o app'
cudascout cache stats | grep 'hits  *1 of 2' >&2
cudascout bundle app -o dist >&2
rm -r "$CUDASCOUT_DIR"
env -i dist/bin/app
