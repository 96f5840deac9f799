// Double-precision mathematics from the device libraries.
#include "check.h"

#include <chrono>
#include <iomanip>

struct Option {
    double spot, strike, years, rate, volatility;
};

__device__ double normal_cdf(double x) { return 0.5 * erfc(-x / sqrt(2.0)); }

__global__ void price(const Option *options, double2 *prices, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    Option o = options[i];
    double spread = o.volatility * sqrt(o.years);
    double d = (log(o.spot / o.strike) + o.rate * o.years) / spread + spread / 2;
    double discounted = o.strike * exp(-o.rate * o.years);
    double call = o.spot * normal_cdf(d) - discounted * normal_cdf(d - spread);
    prices[i] = make_double2(call, call + discounted - o.spot);
}

void time_pricing(const Option *options, double2 *prices, int n) {
    auto start = std::chrono::steady_clock::now();
    price<<<(n + 127) / 128, 128>>>(options, prices, n);
    CHECK(hipDeviceSynchronize());
    std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
    std::cout << std::fixed << std::setprecision(2) << taken.count() << " ms\n";
}
