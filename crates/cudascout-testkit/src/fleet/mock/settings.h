/* What this copy of the mock stands for, and which of its GPUs a process may see. */

enum { MOST_GPUS = 16, MOST_FAULTS = 16, ANY_GPU = -1 };

/* Each copy of the compiled file has this text replaced by its own lines of settings. So a copy
 * can be renamed, linked to, or put beside another, and nothing else need be on the machine. */
static volatile char SETTINGS[4096] = "the mock driver's settings go here";

typedef struct {
    char name[128], uuid[48];
    int sm, integrated, compute_mode;
} Gpu;

static struct {
    int cuda, init, crashes, hangs, gpu_count, fault_count;
    /* In the order of the PCI bus. */
    Gpu gpus[MOST_GPUS];
    struct { char function[64]; int status, gpu; } faults[MOST_FAULTS];
} settings;

__attribute__((constructor)) static void read_settings(void) {
    static char text[sizeof SETTINGS];
    for (int index = 0; index < COUNT(text); index++) text[index] = SETTINGS[index];
    for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = 0;
        Gpu *gpu = &settings.gpus[settings.gpu_count];
        __typeof__(&settings.faults[0]) fault = &settings.faults[settings.fault_count];
        sscanf(line, "driver %d %d", &settings.cuda, &settings.init);
        settings.crashes |= !strcmp(line, "crash");
        settings.hangs |= !strcmp(line, "hang");
        if (settings.gpu_count < MOST_GPUS)
            settings.gpu_count += 5 == sscanf(line, "gpu %d %d %d %47s %127[^\n]", &gpu->sm,
                                              &gpu->integrated, &gpu->compute_mode, gpu->uuid,
                                              gpu->name);
        if (settings.fault_count < MOST_FAULTS)
            settings.fault_count +=
                3 == sscanf(line, "fault %63s %d %d", fault->function, &fault->status, &fault->gpu);
    }
}

/* The status that `function` is set to give, or 0. A name also stands for its `_v2`. */
static CUresult fault_in(const char *function, int gpu) {
    for (int index = 0; index < settings.fault_count; index++) {
        const char *name = settings.faults[index].function;
        size_t length = strcspn(name, "_");
        if (length != strcspn(function, "_") || strncmp(name, function, length)) continue;
        if (settings.faults[index].gpu == ANY_GPU || settings.faults[index].gpu == gpu)
            return (CUresult)settings.faults[index].status;
    }
    return CUDA_SUCCESS;
}

/* The driver puts the fastest GPU first, unless asked for the bus's order. Here newer is faster. */
static void order_gpus(int order[MOST_GPUS]) {
    const char *wanted = getenv("CUDA_DEVICE_ORDER");
    int by_bus = wanted && !strcmp(wanted, "PCI_BUS_ID");
    for (int gpu = 0; gpu < settings.gpu_count; gpu++) {
        int at = gpu;
        for (; !by_bus && at && settings.gpus[order[at - 1]].sm < settings.gpus[gpu].sm; at--)
            order[at] = order[at - 1];
        order[at] = gpu;
    }
}

/* The GPU that an index or the start of a UUID names, or -1. */
static int gpu_named(const char *entry, size_t length, const int order[MOST_GPUS]) {
    if (!strncmp(entry, "GPU-", 4)) {
        int found = -1, matches = 0;
        for (int gpu = 0; gpu < settings.gpu_count; gpu++)
            if (!strncmp(settings.gpus[gpu].uuid, entry, length)) found = gpu, matches++;
        return matches == 1 ? found : -1;
    }
    char *end;
    long index = strtol(entry, &end, 10);
    return end != entry && index >= 0 && index < settings.gpu_count ? order[index] : -1;
}

/* Applies CUDA_VISIBLE_DEVICES. The list ends at its first invalid entry. */
static CUresult find_visible(int visible[MOST_GPUS], int *count) {
    int order[MOST_GPUS] = {0};
    order_gpus(order);
    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    *count = entry ? 0 : settings.gpu_count;
    memcpy(visible, order, sizeof order);
    while (entry) {
        size_t length = strcspn(entry, ",");
        int gpu = gpu_named(entry, length, order);
        if (gpu < 0) break;
        /* NVIDIA does not document a repeated entry. This status is not checked on a real GPU. */
        for (int earlier = 0; earlier < *count; earlier++)
            if (visible[earlier] == gpu) return CUDA_ERROR_INVALID_DEVICE;
        visible[(*count)++] = gpu;
        entry = entry[length] ? entry + length + 1 : NULL;
    }
    return *count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
