/*
 * libFuzzer targets that run inside a backend, so that they use the server's own memory
 * contexts, errors and JSON parser. test/fuzz/run builds and starts them.
 */
#ifndef CURATE_FUZZ_H
#define CURATE_FUZZ_H

#define REQUIRE(condition) ((condition) ? (void) 0 : fuzz_fail(#condition, __FILE__, __LINE__))

extern void fuzz_fail(const char *condition, const char *file, int line);

extern void fuzz_tokenizers(const uint8 *data, size_t size);
extern void fuzz_input(Oid check, bool binary, const uint8 *data, size_t size);

#endif
