#include <hip/hip_runtime.h>

extern "C" __global__ void saxpy(unsigned count, float a, const float *x, float *y) {
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) {
        y[index] = a * x[index] + y[index];
    }
}
