// Vector types and a lambda as a kernel's argument.
#include <hip/hip_runtime.h>

#include <utility>

template <typename Body> __global__ void for_each(int n, Body body) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        body(i);
}

void simulate(float4 *now, float4 *next, float4 *velocity, int n, float dt, int steps) {
    for (int step = 0; step < steps; ++step, std::swap(now, next)) {
        for_each<<<(n + 255) / 256, 256>>>(n, [=] __device__(int i) {
            float4 pull = make_float4(0, 0, 0, 0);
            for (int j = 0; j < n; ++j) {
                float4 d = now[j] - now[i];
                float inverse = rsqrtf(d.x * d.x + d.y * d.y + d.z * d.z + 1e-6f);
                pull += d * (now[j].w * inverse * inverse * inverse);
            }
            pull.w = 0;
            velocity[i] += pull * dt;
            next[i] = now[i] + velocity[i] * dt;
        });
    }
}
