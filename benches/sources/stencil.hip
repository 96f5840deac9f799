// Constant memory, and C's headers.
#define RADIUS 4

#include "hip/hip_runtime.h"
#include <stdio.h>
#include <string.h>

__constant__ double weights[RADIUS + 1];

__global__ void stencil(const double *in, double *out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < RADIUS || y < RADIUS || x >= width - RADIUS || y >= height - RADIUS)
        return;
    const double *centre = in + y * width + x;
    double sum = weights[0] * *centre;
    for (int r = 1; r <= RADIUS; ++r)
        sum += weights[r] * (centre[r] + centre[-r] + centre[r * width] + centre[-r * width]);
    out[y * width + x] = sum;
}

int relax(double *a, double *b, int side, const double *host_weights, int steps) {
    if (hipMemcpyToSymbol(HIP_SYMBOL(weights), host_weights, sizeof weights) != hipSuccess)
        return fprintf(stderr, "cannot set the weights\n");
    for (int step = 0; step < steps; ++step)
        hipLaunchKernelGGL(stencil, dim3(side / 16, side / 16), dim3(16, 16), 0, 0, step % 2 ? b : a,
                           step % 2 ? a : b, side, side);
    return hipDeviceSynchronize();
}
