// Standard headers come before HIP's.
#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <vector>

#include "check.h"

__global__ void histogram(const uint8_t *bytes, int n, unsigned *bins) {
    __shared__ unsigned local[256];
    local[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&local[bytes[i]], 1u);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], local[threadIdx.x]);
}

unsigned fullest_bin(int n) {
    std::mt19937 engine(1);
    std::uniform_int_distribution<int> any_byte(0, 255);
    std::vector<uint8_t> bytes(n);
    std::generate(bytes.begin(), bytes.end(), [&] { return any_byte(engine); });
    std::array<unsigned, 256> counts{};
    DeviceArray<uint8_t> in(n);
    DeviceArray<unsigned> bins(counts.size());
    in.upload(bytes.data());
    bins.upload(counts.data());
    histogram<<<64, 256>>>(in.get(), n, bins.get());
    bins.download(counts.data());
    return *std::max_element(counts.begin(), counts.end());
}
