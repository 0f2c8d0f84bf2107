// Loaded with LD_PRELOAD, this makes a machine misbehave as FAULT says:
//
//   short:TOOL   the tool succeeds, and its output lacks its end, as on a full disk
//   kill:TOOL    the tool gets SIGKILL
//   crash:TOOL   the tool gets SIGSEGV
//   hang:TOOL    the tool writes its process number to $HUNG, and waits for ever
//   tell:TOOL    the tool writes its process number to $HUNG, and goes on
//   await:TOOL   the tool waits until $HUNG is there, if its arguments have $AWAITING
//   seconds      file times are whole seconds
//   no-flock     there is no flock
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char output[4096];

static int has_fault(const char *kind, const char *tool) {
    char wanted[300];
    const char *faults = getenv("FAULT");
    snprintf(wanted, sizeof wanted, "%s%s", kind, tool);
    const char *at = faults ? strstr(faults, wanted) : NULL;
    return at && (at[strlen(wanted)] == '\0' || at[strlen(wanted)] == ' ');
}

__attribute__((constructor)) static void start(int count, char **args) {
    const char *tool = program_invocation_short_name;
    const char *flag = strcmp(tool, "cicc") ? "-o" : "--stub_file_name";
    for (int i = 1; i < count; i++) {
        if (has_fault("short:", tool) && !strcmp(args[i - 1], flag)) strcpy(output, args[i]);
        if (has_fault("short:", tool) && !strncmp(args[i], "--embedded-fatbin=", 18)) strcpy(output, args[i] + 18);
        if (has_fault("await:", tool) && !strcmp(args[i], getenv("AWAITING")))
            for (int tries = 0; access(getenv("HUNG"), F_OK); tries++) tries < 6000 ? usleep(10000) : (_exit(1), 0);
    }
    if (has_fault("kill:", tool)) raise(SIGKILL);
    if (has_fault("crash:", tool)) raise(SIGSEGV);
    if (has_fault("hang:", tool) || has_fault("tell:", tool)) {
        FILE *hung = fopen(getenv("HUNG"), "w");
        fprintf(hung, "%d\n", getpid());
        fclose(hung);
    }
    while (has_fault("hang:", tool)) pause();
}

__attribute__((destructor)) static void end(void) {
    struct stat file;
    if (*output) fflush(NULL);
    if (!stat(output, &file) && truncate(output, file.st_size - 40)) abort();
}

int statx(int folder, const char *path, int flags, unsigned mask, struct statx *file) {
    int (*real)(int, const char *, int, unsigned, struct statx *) = dlsym(RTLD_NEXT, "statx");
    int result = real(folder, path, flags, mask, file);
    if (!result && has_fault("seconds", "")) file->stx_mtime.tv_nsec = file->stx_ctime.tv_nsec = 0;
    return result;
}

int flock(int file, int operation) {
    int (*real)(int, int) = dlsym(RTLD_NEXT, "flock");
    return has_fault("no-flock", "") ? (errno = ENOSYS, -1) : real(file, operation);
}
