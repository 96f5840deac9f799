// y = a * x + y. `gpushim compile` takes the kernel alone; the profile's clang++ builds the program.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] = a * x[i] + y[i];
}

static void check(hipError_t status) {
    if (status != hipSuccess) {
        std::fprintf(stderr, "HIP: %s\n", hipGetErrorString(status));
        std::exit(1);
    }
}

int main() {
    const int n = 1024;
    const size_t bytes = n * sizeof(float);
    std::vector<float> x(n, 1.0f), y(n, 2.0f);
    float *device_x, *device_y;
    check(hipMalloc(&device_x, bytes));
    check(hipMalloc(&device_y, bytes));
    check(hipMemcpy(device_x, x.data(), bytes, hipMemcpyHostToDevice));
    check(hipMemcpy(device_y, y.data(), bytes, hipMemcpyHostToDevice));
    saxpy<<<n / 256, 256>>>(n, 3.0f, device_x, device_y);
    check(hipMemcpy(y.data(), device_y, bytes, hipMemcpyDeviceToHost));
    std::printf("y[0] = %g\n", y[0]);
    return y[0] != 5.0f;
}
