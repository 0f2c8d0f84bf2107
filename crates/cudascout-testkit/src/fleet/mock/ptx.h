/* Reads and runs a very small part of PTX: one kernel, without branches, on integers. */

enum { LONGEST_WORD = 64, MOST_NAMES = 64, MOST_STEPS = 64, MOST_PARAMETERS = 8 };

typedef enum { PARAMETER, MOVE, MULTIPLY_ADD, MULTIPLY, ADD, STORE, RETURN } Action;

/* Each letter is an operand. `w` and `d` are registers of 32 and 64 bits; `W` and `D` may also be
 * numbers, and `T` also `%tid.x`. `p` and `P` are parameters in brackets, and `a` an address. */
static const struct {
    const char *name, *operands;
    Action action;
} INSTRUCTIONS[] = {
    {"ld.param.u32", "wp", PARAMETER},    {"ld.param.u64", "dP", PARAMETER},
    {"mov.u32", "wT", MOVE},              {"cvta.to.global.u64", "dd", MOVE},
    {"mad.lo.u32", "wWWW", MULTIPLY_ADD}, {"mul.wide.u32", "dWW", MULTIPLY},
    {"add.u64", "dDD", ADD},              {"st.global.u32", "aW", STORE},
    {"ret", "", RETURN},
};

/* The first PTX version that has each target, as ptxas 13.2 enforces it. */
static const struct { int sm, version; } TARGETS[] = {
    {50, 40},  {52, 41},  {53, 42},  {60, 50},  {61, 50},  {62, 50},  {70, 60},
    {72, 61},  {75, 63},  {80, 70},  {86, 71},  {87, 74},  {88, 90},  {89, 78},
    {90, 78},  {100, 86}, {101, 86}, {103, 88}, {110, 90}, {120, 87}, {121, 88},
};

/* A number, or an index into a kernel's names. */
typedef struct {
    enum { NUMBER, NAMED, THREAD } kind;
    uint64_t value;
} Operand;

typedef struct {
    char name[LONGEST_WORD];
    /* The parameters come first, then the registers. */
    struct { char text[LONGEST_WORD]; int bytes; } names[MOST_NAMES];
    struct { Action action; Operand operands[4]; } steps[MOST_STEPS];
    int parameter_count, name_count, step_count;
} Kernel;

typedef struct {
    const char *rest;
    char word[LONGEST_WORD];
} Reader;

static void advance(Reader *reader) {
    const char *at = reader->rest, *end;
    for (;;) {
        at += strspn(at, " \t\r\n");
        if (!strncmp(at, "//", 2)) at += strcspn(at, "\n");
        else if (!strncmp(at, "/*", 2) && (end = strstr(at + 2, "*/"))) at = end + 2;
        else break;
    }
    size_t length = 0;
    while (at[length] && (isalnum((unsigned char)at[length]) || strchr("._%$", at[length])))
        length++;
    if (!length && *at) length = 1;
    snprintf(reader->word, sizeof reader->word, "%.*s", (int)length, at);
    reader->rest = at + length;
}

static int take(Reader *reader, const char *word) {
    if (strcmp(reader->word, word)) return 0;
    advance(reader);
    return 1;
}

static int take_number(Reader *reader, uint64_t *number) {
    char *end;
    *number = strtoull(reader->word, &end, 0);
    if (!isdigit((unsigned char)reader->word[0]) || *end) return 0;
    advance(reader);
    return 1;
}

static int take_name(Reader *reader, char name[LONGEST_WORD]) {
    const char *word = reader->word;
    int starts_well = isalpha((unsigned char)*word) || (*word && strchr("_%$", *word) && word[1]);
    if (!starts_well || strchr(word, '.')) return 0;
    strcpy(name, word);
    advance(reader);
    return 1;
}

/* A type's size in bytes, or 0. */
static int take_type(Reader *reader) {
    if (take(reader, ".u32") || take(reader, ".b32")) return 4;
    return take(reader, ".u64") || take(reader, ".b64") ? 8 : 0;
}

static int find_name(const Kernel *kernel, const char *text) {
    for (int index = 0; index < kernel->name_count; index++)
        if (!strcmp(kernel->names[index].text, text)) return index;
    return -1;
}

static int declare(Kernel *kernel, const char *text, int bytes) {
    if (kernel->name_count == MOST_NAMES || strlen(text) >= LONGEST_WORD) return 0;
    if (find_name(kernel, text) >= 0) return 0;
    strcpy(kernel->names[kernel->name_count].text, text);
    kernel->names[kernel->name_count++].bytes = bytes;
    return 1;
}

/* Reads `.u32 %r<4>;`, which declares %r0 to %r3. */
static int read_registers(Reader *reader, Kernel *kernel) {
    char stem[LONGEST_WORD], name[2 * LONGEST_WORD];
    uint64_t count;
    int bytes = take_type(reader);
    if (!bytes || !take_name(reader, stem) || !take(reader, "<")) return 0;
    if (!take_number(reader, &count) || !take(reader, ">")) return 0;
    for (unsigned index = 0; index < count; index++) {
        snprintf(name, sizeof name, "%s%u", stem, index);
        if (!declare(kernel, name, bytes)) return 0;
    }
    return take(reader, ";");
}

static int read_operand(Reader *reader, const Kernel *kernel, char form, Operand *operand) {
    int bytes = strchr("wWTp", form) ? 4 : 8, in_brackets = strchr("pPa", form) != NULL;
    if (in_brackets && !take(reader, "[")) return 0;
    if (form == 'T' && take(reader, "%tid.x")) {
        operand->kind = THREAD;
        return 1;
    }
    if (strchr("WDT", form) && take_number(reader, &operand->value)) {
        operand->kind = NUMBER;
        if (bytes == 4) operand->value = (uint32_t)operand->value;
        return 1;
    }
    int index = find_name(kernel, reader->word), wants_parameter = form == 'p' || form == 'P';
    if (index < 0 || kernel->names[index].bytes != bytes) return 0;
    if ((index < kernel->parameter_count) != wants_parameter) return 0;
    *operand = (Operand){NAMED, (uint64_t)index};
    advance(reader);
    return !in_brackets || take(reader, "]");
}

static int read_step(Reader *reader, Kernel *kernel) {
    int which = 0;
    while (which < COUNT(INSTRUCTIONS) && !take(reader, INSTRUCTIONS[which].name)) which++;
    if (which == COUNT(INSTRUCTIONS) || kernel->step_count == MOST_STEPS) return 0;
    const char *forms = INSTRUCTIONS[which].operands;
    Operand *operands = kernel->steps[kernel->step_count].operands;
    kernel->steps[kernel->step_count++].action = INSTRUCTIONS[which].action;
    for (int index = 0; forms[index]; index++) {
        if (index && !take(reader, ",")) return 0;
        if (!read_operand(reader, kernel, forms[index], &operands[index])) return 0;
    }
    return take(reader, ";");
}

static int read_entry(Reader *reader, Kernel *kernel) {
    take(reader, ".visible");
    if (!take(reader, ".entry") || !take_name(reader, kernel->name) || !take(reader, "(")) return 0;
    while (!take(reader, ")")) {
        char name[LONGEST_WORD];
        if ((kernel->parameter_count && !take(reader, ",")) || !take(reader, ".param")) return 0;
        int bytes = take_type(reader);
        if (!bytes || !take_name(reader, name) || !declare(kernel, name, bytes)) return 0;
        if (++kernel->parameter_count > MOST_PARAMETERS) return 0;
    }
    if (!take(reader, "{")) return 0;
    while (!take(reader, "}"))
        if (!(take(reader, ".reg") ? read_registers : read_step)(reader, kernel)) return 0;
    return !reader->word[0];
}

/* The newest PTX that a driver reads: 85 for the driver that reports 12060. */
static int newest_ptx(int cuda) {
    int major = cuda / 1000, minor = cuda % 1000 / 10;
    if (major <= 10) return major == 10 ? 63 + minor : 60 + minor;
    return (major - 4) * 10 + minor - (major == 12 && minor >= 6);
}

/* Whether a target such as `sm_90a` exists in this PTX version, and can run on this GPU. */
static int target_fits(const char *target, int version, int gpu) {
    int sm, length = 0, which = 0;
    if (sscanf(target, "sm_%3d%n", &sm, &length) != 1) return 0;
    while (which < COUNT(TARGETS) && TARGETS[which].sm != sm) which++;
    if (which == COUNT(TARGETS) || version < TARGETS[which].version) return 0;
    if (!target[length]) return sm <= gpu;
    /* CUDA 13 renamed Thor. */
    if (sm == 101) sm = 110;
    if (!strcmp(target + length, "a")) return sm >= 90 && version >= 80 && sm == gpu;
    if (strcmp(target + length, "f")) return 0;
    return sm >= 100 && version >= 88 && sm / 10 == gpu / 10 && sm <= gpu;
}

/* Fills a zeroed kernel. */
static CUresult read_ptx(const char *text, int cuda, int gpu, Kernel *kernel) {
    Reader reader = {text, ""};
    int major, minor;
    char more;
    advance(&reader);
    if (!take(&reader, ".version")) return CUDA_ERROR_INVALID_PTX;
    if (sscanf(reader.word, "%2d.%1d%c", &major, &minor, &more) != 2) return CUDA_ERROR_INVALID_PTX;
    int version = major * 10 + minor;
    if (version > newest_ptx(cuda)) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    advance(&reader);
    if (!take(&reader, ".target") || !target_fits(reader.word, version, gpu))
        return CUDA_ERROR_INVALID_PTX;
    advance(&reader);
    if (!take(&reader, ".address_size") || !take(&reader, "64")) return CUDA_ERROR_INVALID_PTX;
    return read_entry(&reader, kernel) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
}

/* Runs one thread, until it returns or `store` fails. */
static CUresult run_thread(const Kernel *kernel, void **arguments, unsigned thread,
                           CUresult (*store)(CUdeviceptr address, uint32_t value)) {
    uint64_t values[MOST_NAMES];
    /* A register that was never written holds junk. */
    memset(values, 0x5a, sizeof values);
    for (int index = 0; index < kernel->parameter_count; index++)
        memcpy(&values[index], arguments[index], kernel->names[index].bytes);

    for (int step = 0; step < kernel->step_count; step++) {
        const Operand *operands = kernel->steps[step].operands;
        uint64_t in[4];
        for (int index = 0; index < 4; index++) {
            uint64_t value = operands[index].value;
            if (operands[index].kind == THREAD) in[index] = thread;
            else if (operands[index].kind == NUMBER) in[index] = value;
            else if (kernel->names[value].bytes == 4) in[index] = (uint32_t)values[value];
            else in[index] = values[value];
        }
        uint64_t *out = &values[operands[0].value];
        CUresult status;
        switch (kernel->steps[step].action) {
        case PARAMETER:
        case MOVE: *out = in[1]; break;
        case MULTIPLY_ADD: *out = in[1] * in[2] + in[3]; break;
        case MULTIPLY: *out = in[1] * in[2]; break;
        case ADD: *out = in[1] + in[2]; break;
        case STORE:
            if ((status = store(in[0], (uint32_t)in[1]))) return status;
            break;
        case RETURN: return CUDA_SUCCESS;
        }
    }
    return CUDA_SUCCESS;
}
