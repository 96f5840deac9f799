// Templates, shared memory and shuffles.
#include "check.h"

#include <vector>

struct Sum {
    template <typename T> __device__ T operator()(T a, T b) const { return a + b; }
};
struct Largest {
    template <typename T> __device__ T operator()(T a, T b) const { return a > b ? a : b; }
};

template <typename T, typename Op> __global__ void reduce(const T *in, T *out, int n, Op op) {
    __shared__ T partial[16];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    T value = i < n ? in[i] : T();
    for (int offset = warpSize / 2; offset > 0; offset /= 2)
        value = op(value, __shfl_down(value, offset));
    if (threadIdx.x % warpSize == 0)
        partial[threadIdx.x / warpSize] = value;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (unsigned wave = 1; wave < blockDim.x / warpSize; ++wave)
            value = op(value, partial[wave]);
        out[blockIdx.x] = value;
    }
}

template <typename T, typename Op> T reduce_all(const std::vector<T> &values, Op op) {
    DeviceArray<T> in(values.size()), out(1);
    in.upload(values.data());
    reduce<<<1, 256>>>(in.get(), out.get(), int(values.size()), op);
    T result;
    out.download(&result);
    return result;
}

double summary(const std::vector<float> &a, const std::vector<double> &b, const std::vector<int> &c) {
    return reduce_all(a, Sum()) + reduce_all(b, Sum()) + reduce_all(c, Largest());
}
