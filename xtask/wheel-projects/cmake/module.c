#include <Python.h>

int probe(void);

static PyObject *call(PyObject *self, PyObject *none) { return PyLong_FromLong(probe()); }
static PyMethodDef methods[] = {{"probe", call, METH_NOARGS}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "probe", 0, -1, methods};

PyMODINIT_FUNC PyInit_probe(void) { return PyModule_Create(&module); }
