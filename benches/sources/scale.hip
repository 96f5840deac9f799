// Kernels alone, with no host code.
#include <hip/hip_runtime.h>

extern "C" __global__ void scale(int n, float factor, float *x) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        x[i] *= factor;
}

extern "C" __global__ void clamp(int n, float low, float high, float *x) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        x[i] = fminf(fmaxf(x[i], low), high);
}
