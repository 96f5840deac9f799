// Mostly host code: containers, strings and streams.
#include "check.h"

#include <functional>
#include <map>
#include <memory>
#include <sstream>
#include <string>

__global__ void offset(float *x, float by) { x[blockIdx.x * blockDim.x + threadIdx.x] += by; }
__global__ void power(float *x, float to) { x[threadIdx.x] = powf(x[threadIdx.x], to); }

std::map<std::string, float> run_stages(const std::string &script, float *x) {
    hipStream_t stream;
    CHECK(hipStreamCreate(&stream));
    std::shared_ptr<ihipStream_t> owner(stream, [](hipStream_t s) { CHECK(hipStreamDestroy(s)); });
    std::map<std::string, std::function<void(float)>> stages{
        {"offset", [=](float by) { offset<<<4, 256, 0, stream>>>(x, by); }},
        {"power", [=](float to) { power<<<1, 1024, 0, stream>>>(x, to); }},
    };
    hipEvent_t start, end;
    CHECK(hipEventCreate(&start));
    CHECK(hipEventCreate(&end));
    std::map<std::string, float> times;
    std::istringstream words(script);
    std::string name;
    for (float argument; words >> name >> argument;) {
        CHECK(hipEventRecord(start, stream));
        stages.at(name)(argument);
        CHECK(hipEventRecord(end, stream));
        CHECK(hipEventSynchronize(end));
        CHECK(hipEventElapsedTime(&times[name], start, end));
    }
    return times;
}
