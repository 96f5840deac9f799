// Half precision.
#include <hip/hip_runtime.h>

#include <hip/hip_fp16.h>

#include <limits>

template <int Columns> __global__ void softmax(const __half *in, __half *out) {
    const __half *row = in + (blockIdx.x * blockDim.x + threadIdx.x) * Columns;
    float values[Columns], largest = std::numeric_limits<float>::lowest(), total = 0;
    for (int i = 0; i < Columns; ++i)
        largest = fmaxf(largest, values[i] = __half2float(row[i]));
    for (float &value : values)
        total += value = __expf(value - largest);
    for (int i = 0; i < Columns; ++i)
        out[row - in + i] = __float2half(values[i] / total);
}

void normalise(const __half *in, __half *out, int rows, bool is_wide) {
    auto kernel = is_wide ? softmax<32> : softmax<8>;
    kernel<<<rows / 64, 64>>>(in, out);
}
