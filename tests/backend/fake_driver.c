// A stand-in for libcuda that checks the rules of the driver API and records launches, without running them.
#define _GNU_SOURCE
#include <stdint.h>
#include <string.h>

enum { kSuccess = 0, kInvalidValue = 1, kNotInitialized = 3, kInvalidImage = 200, kInvalidContext = 201, kNotFound = 500 };

struct Launch {
  char name[64];
  unsigned grid[3], block[3], shared_bytes;
  void* stream;
  unsigned char params[32];
} last_launch;

static int initialized, primary_contexts[4], name_count;
static __thread void* stack[8];
static __thread int depth;
static void* module_context;
static char names[64][64];

int context_depth(void) { return depth; }

static int init(unsigned flags) { return flags ? kInvalidValue : (initialized = 1, kSuccess); }
static int version(int* result) { return *result = 13000, kSuccess; }
static int device_get(int* device, int index) { return initialized ? (*device = index, kSuccess) : kNotInitialized; }
static int retain(void** context, int device) { return *context = &primary_contexts[device], kSuccess; }
static int current(void** context) { return *context = depth ? stack[depth - 1] : 0, kSuccess; }
static int push(void* context) { return stack[depth++] = context, kSuccess; }
static int pop(void** context) { return depth ? (*context = stack[--depth], kSuccess) : kInvalidContext; }

static int load(void** module, const char* image) {
  if (!depth) return kInvalidContext;
  if (memcmp(image, "\177ELF", 4) || image[18] != (char)190) return kInvalidImage;  // 190 is EM_CUDA
  return *module = module_context = stack[depth - 1], kSuccess;
}

static int get_function(void** function, void* module, const char* name) {
  if (!depth || stack[depth - 1] != module) return kInvalidContext;
  return *function = strcpy(names[name_count++], name), kSuccess;
}

static int launch(char* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                  unsigned shared_bytes, void* stream, void** params, void** extra) {
  if (!depth || stack[depth - 1] != module_context) return kInvalidContext;
  if (!gx || extra) return kInvalidValue;
  last_launch = (struct Launch){"", {gx, gy, gz}, {bx, by, bz}, shared_bytes, stream};
  strcpy(last_launch.name, function);
  memcpy(last_launch.params, params[0], 16);
  return kSuccess;
}

int cuDriverGetVersion(int* result) { return version(result); }

int cuGetProcAddress_v2(const char* name, void** address, int cuda_version, uint64_t flags, int* status) {
  const struct {
    const char* name;
    void* address;
  } table[] = {{"cuInit", init},
               {"cuDriverGetVersion", version},
               {"cuDeviceGet", device_get},
               {"cuDevicePrimaryCtxRetain", retain},
               {"cuCtxGetCurrent", current},
               {"cuCtxPushCurrent", push},
               {"cuCtxPopCurrent", pop},
               {"cuModuleLoadData", load},
               {"cuModuleGetFunction", get_function},
               {"cuLaunchKernel", launch}};
  *address = 0;
  for (unsigned i = 0; i < sizeof table / sizeof *table; ++i) {
    if (!strcmp(name, table[i].name)) *address = table[i].address;
  }
  return *address ? kSuccess : kNotFound;
}
