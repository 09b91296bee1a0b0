/* Escaped output of untrusted text: from a file, a driver or the user. */
#ifndef ANYMUL_TOOLS_COMMON_TEXT_H
#define ANYMUL_TOOLS_COMMON_TEXT_H

#include <anymul/anymul.h>
#include <stdio.h>

/* Escapes control characters and invalid UTF-8. */
void print_text(FILE *stream, const char *text);

/* Writes the command's error message to stderr. */
void report_error(const anymul_error *error);

/* The terminal columns that print_text() fills; and print_text() with spaces up to `width`. */
size_t get_text_width(const char *text);
void print_padded(FILE *stream, const char *text, size_t width);

/* With its quotes. Bytes that are not UTF-8 become U+FFFD. */
void print_json_string(FILE *stream, const char *text);

/* The same for `size_bytes` bytes, which may include zeros. */
void print_json_bytes(FILE *stream, const char *bytes, size_t size_bytes);

/* Quoted where needed, and never taken for a formula by a spreadsheet. */
void print_csv_field(FILE *stream, const char *text);

/* Short strings, returned by value so that they can be arguments of printf. */
struct label {
    char text[96];
};
struct label format_byte_count(uint64_t size_bytes); /* "1.5 GB" */

#endif
