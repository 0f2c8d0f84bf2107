project('version', 'c', 'cpp', 'cuda')
cuda = dependency('cuda', version: '>=12.6', modules: ['cudart', 'nvrtc'])

executable('with_kernel', '../version.cu')
executable('plain', '../version.c', dependencies: cuda)
