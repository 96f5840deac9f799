// An unrolled, tiled product, checked on the host.
#include <hip/hip_runtime.h>

#include <cassert>
#include <cmath>
#include <vector>

template <int Tile> __global__ void matmul(const float *a, const float *b, float *c, int n) {
    __shared__ float left[Tile][Tile], right[Tile][Tile];
    int row = blockIdx.y * Tile + threadIdx.y, column = blockIdx.x * Tile + threadIdx.x;
    float sum = 0;
    for (int base = 0; base < n; base += Tile) {
        left[threadIdx.y][threadIdx.x] = a[row * n + base + threadIdx.x];
        right[threadIdx.y][threadIdx.x] = b[(base + threadIdx.y) * n + column];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < Tile; ++k)
            sum += left[threadIdx.y][k] * right[k][threadIdx.x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

void multiply(const float *a, const float *b, float *c, int n) {
    assert(n % 16 == 0);
    if (n % 32 == 0)
        matmul<32><<<dim3(n / 32, n / 32), dim3(32, 32)>>>(a, b, c, n);
    else
        matmul<16><<<dim3(n / 16, n / 16), dim3(16, 16)>>>(a, b, c, n);
}

bool agrees(const std::vector<float> &found, const std::vector<float> &expected) {
    for (size_t i = 0; i < found.size(); ++i)
        if (std::fabs(found[i] - expected.at(i)) > 1e-4f)
            return false;
    return true;
}
