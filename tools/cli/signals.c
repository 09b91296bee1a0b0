/* Deferred termination, and SIGBUS from mapped files. */
#define _XOPEN_SOURCE 700

#include "tools/cli/signals.h"

#include "tools/cli/inputs.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef void (*signal_handler)(int signal_number);

/* Atomic, since a driver's thread may run the handler. */
static atomic_int pending_signal;

static void record_signal(int signal_number) {
    int none = 0;
    atomic_compare_exchange_strong(&pending_signal, &none, signal_number);
}

#ifdef _WIN32

static const int termination_signals[] = {SIGINT, SIGTERM, SIGBREAK};

static signal_handler set_handler(int signal_number, signal_handler handler) {
    return signal(signal_number, handler);
}

/* Windows does not let a mapped file be truncated. */
void install_bus_error_handler(void) {
}

#else

#include <unistd.h>

/* Ctrl-C also ends the reader of a pipe, hence SIGPIPE. SIGQUIT still ends a hung process. */
static const int termination_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ};

static signal_handler set_handler(int signal_number, signal_handler handler) {
    const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    struct sigaction previous = {0};
    sigaction(signal_number, &action, &previous);
    return previous.sa_handler;
}

/* The fault is synchronous, and no code reads a mapping inside stdio, so the handler may print. */
static void handle_bus_error(int signal_number, siginfo_t *info, void *context) {
    (void)context;
    if (info->si_code != BUS_ADRERR) {
        set_handler(signal_number, SIG_DFL);
        raise(signal_number);
        return;
    }
    static atomic_flag is_reporting = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&is_reporting)) {
        for (;;) { /* until the thread that faulted first exits the process */
            pause();
        }
    }
    anymul_error error = {.message = "a mapped file was truncated or became unreadable"};
    (void)require_unmodified_inputs(&error); /* names the file, if it can */
    report_error(&error);
    _exit(EXIT_FAILURE);
}

void install_bus_error_handler(void) {
    const struct sigaction action = {.sa_sigaction = handle_bus_error, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, NULL);
}

#endif

static signal_handler previous_handlers[COUNT_OF(termination_signals)];

void defer_termination(void) {
    for (size_t i = 0; i < COUNT_OF(termination_signals); i++) {
        previous_handlers[i] = set_handler(termination_signals[i], record_signal);
        if (previous_handlers[i] == SIG_IGN) { /* as under nohup */
            set_handler(termination_signals[i], SIG_IGN);
        }
    }
}

void resume_termination(void) {
    fflush(stdout);
    for (size_t i = 0; i < COUNT_OF(termination_signals); i++) {
        set_handler(termination_signals[i], previous_handlers[i]);
    }
    if (is_termination_pending()) {
        raise(pending_signal);
    }
}

bool is_termination_pending(void) {
    return pending_signal != 0;
}
