plain: ../version.c
	$(CC) -I$(CUDA_HOME)/include $< -L$(CUDA_HOME)/lib64 -lcudart -o $@
