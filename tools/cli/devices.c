/* `anymul devices`, and opening the device that the command line selects. */
#include "core/file_mapping.h"
#include "tools/cli/cli.h"

#include <inttypes.h>

enum { JSON };

static const char *const kind_names[] = {
    [ANYMUL_DEVICE_DISCRETE] = "discrete",
    [ANYMUL_DEVICE_INTEGRATED] = "integrated",
    [ANYMUL_DEVICE_OTHER] = "other",
    [ANYMUL_DEVICE_SOFTWARE] = "software",
};

static anymul_status load_tuning(const char *path, anymul_device *device, anymul_error *error) {
    struct file_mapping file;
    TRY(anymul_map_file(path, &file, error));
    const anymul_status status = anymul_device_tune(device, file.data, file.size, error);
    anymul_unmap_file(file);
    return status;
}

anymul_status open_device(const struct arguments *arguments, anymul_device **device,
                          anymul_error *error) {
    REQUIRE(error, !arguments->reference,
            "--backend (reference) must be vulkan or webgpu for `anymul %s`",
            arguments->command->name);
    TRY(anymul_device_open(&arguments->device, device, error));
    const anymul_status status =
        arguments->tuning ? load_tuning(arguments->tuning, *device, error) : ANYMUL_OK;
    if (status != ANYMUL_OK) {
        anymul_device_destroy(*device);
        *device = NULL;
    }
    return status;
}

void warn_if_software(const anymul_device *device) {
    const anymul_device_info *info = anymul_device_describe(device);
    if (info->kind == ANYMUL_DEVICE_SOFTWARE) {
        fputs("anymul: ", stderr);
        print_text(stderr, info->name);
        fputs(" is a software device: it runs on the CPU, far slower than a GPU\n", stderr);
    }
}

static void print_tiers(anymul_tier best, const char *quote) {
    for (anymul_tier tier = ANYMUL_TIER_VECTOR; tier <= best; tier++) {
        printf("%s%s%s%s", quote, anymul_tier_name(tier), quote, tier < best ? ", " : "");
    }
}

static void print_device(const anymul_device_info *info) {
    printf("%s %" PRIu32 ": ", anymul_backend_name(info->backend), info->index);
    print_text(stdout, info->name);
    printf("\n  kind            %s\n  driver          ", kind_names[info->kind]);
    print_text(stdout, info->driver);
    printf("\n  tiers           ");
    print_tiers(info->best_tier, "");
    if (info->subgroup_size) {
        printf("\n  subgroup size   %" PRIu32, info->subgroup_size);
    }
    printf("\n  largest buffer  %s\n", format_byte_count(info->max_buffer_bytes).text);
}

static void print_device_json(const anymul_device_info *info) {
    printf("  {\"backend\": \"%s\", \"index\": %" PRIu32 ", \"name\": ",
           anymul_backend_name(info->backend), info->index);
    print_json_string(stdout, info->name);
    printf(", \"kind\": \"%s\", \"driver\": ", kind_names[info->kind]);
    print_json_string(stdout, info->driver);
    printf(", \"tiers\": [");
    print_tiers(info->best_tier, "\"");
    printf("], \"subgroup_size\": %" PRIu32 ", \"max_buffer_bytes\": %" PRIu64 "}",
           info->subgroup_size, info->max_buffer_bytes);
}

struct listing {
    bool json;
    uint32_t count;
};

/* The tiers are known only once a device is open, since the best must pass a self-test. */
static anymul_status list_device(const struct arguments *arguments, struct listing *listing,
                                 anymul_error *error) {
    anymul_device *device = NULL;
    TRY(open_device(arguments, &device, error));
    if (listing->json) {
        puts(listing->count ? "," : "[");
        print_device_json(anymul_device_describe(device));
    } else {
        print_device(anymul_device_describe(device));
    }
    listing->count++;
    anymul_device_destroy(device);
    return ANYMUL_OK;
}

static anymul_status list_backend(struct arguments selection, struct listing *listing,
                                  anymul_error *error) {
    if (selection.device_given || selection.reference) {
        return list_device(&selection, listing, error);
    }
    uint32_t count = 0;
    TRY(anymul_device_count(selection.device.backend, &count, error));
    for (selection.device.index = 0; selection.device.index < count; selection.device.index++) {
        TRY(list_device(&selection, listing, error));
    }
    return ANYMUL_OK;
}

/* A back end that has no devices, or is not in the build, is an error only if the other is too. */
static anymul_status list_backends(struct arguments selection, struct listing *listing,
                                   anymul_error *error) {
    for (anymul_backend backend = ANYMUL_BACKEND_VULKAN; backend <= ANYMUL_BACKEND_WEBGPU;
         backend++) {
        uint32_t count = 0;
        if (anymul_device_count(backend, &count, NULL) == ANYMUL_OK) {
            selection.device.backend = backend;
            TRY(list_backend(selection, listing, error));
        }
    }
    return listing->count ? ANYMUL_OK : list_backend(selection, listing, error);
}

static anymul_status run_devices(const struct arguments *arguments, anymul_error *error) {
    struct listing listing = {.json = arguments->values[JSON] != NULL};
    const bool is_selected =
        arguments->device.backend || arguments->device_given || arguments->reference;
    const anymul_status status = is_selected ? list_backend(*arguments, &listing, error)
                                             : list_backends(*arguments, &listing, error);
    if (listing.json && listing.count) {
        puts("\n]");
    }
    return status;
}

const struct command devices_command = {
    .name = "devices",
    .usage = "[--json]",
    .summary = "list the devices, and the tiers that each will use",
    .details = "Lists each device of each back end, best first, with the number that --device\n"
               "takes and the tiers of kernels that it will use.\n",
    .options = {[JSON] = {"--json", NULL, "print JSON", NULL}},
    .run = run_devices,
};
