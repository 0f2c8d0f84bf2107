#include <ATen/ops/ones.h>
#include <pybind11/pybind11.h>

extern "C" int probe();

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
    module.def("probe", [] { return probe() * at::ones({1}).numel(); });
}
