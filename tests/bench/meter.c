// SPDX-License-Identifier: GPL-2.0
/*
 * A plugin for QEMU that counts the instructions of a guest with one processor, from a
 * meter(METER_START) to a meter(METER_STOP). It then writes the file that its argument
 * "to" names: a line for each block of code, with its address and its instructions.
 */

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "meter.h"

/* Debian ships no header for plugins. This is the part of version 4 that is used. */
struct tb;
struct insn;
typedef void executed_t(unsigned int cpu, void *data);
#define NO_REGISTERS 0

const int qemu_plugin_version = 4;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*call)(uint64_t, struct tb *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct tb *tb, executed_t *call, int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct insn *insn, executed_t *call, int flags,
					    void *data);
size_t qemu_plugin_tb_n_insns(const struct tb *tb);
uint64_t qemu_plugin_tb_vaddr(const struct tb *tb);
struct insn *qemu_plugin_tb_get_insn(const struct tb *tb, size_t index);
size_t qemu_plugin_insn_data(const struct insn *insn, void *bytes, size_t room);

struct block {
	uint64_t address, length, runs;
	struct block *next;
};

static struct block *blocks;
static const char *path;

static void ran(unsigned int, void *block)
{
	((struct block *)block)->runs++;
}

static void start(unsigned int, void *)
{
	for (struct block *it = blocks; it; it = it->next)
		it->runs = 0;
}

static void stop(unsigned int, void *)
{
	FILE *file = fopen(path, "w");

	if (!file)
		err(1, "%s", path);
	for (const struct block *it = blocks; it; it = it->next)
		if (it->runs)
			fprintf(file, "%" PRIx64 " %" PRIu64 "\n", it->address, it->length * it->runs);
	if (fclose(file))
		err(1, "%s", path);
}

static void translated(uint64_t, struct tb *tb)
{
	struct block *block = malloc(sizeof(*block));

	if (!block)
		err(1, "malloc");
	*block = (struct block){ qemu_plugin_tb_vaddr(tb), qemu_plugin_tb_n_insns(tb), 0, blocks };
	blocks = block;
	qemu_plugin_register_vcpu_tb_exec_cb(tb, ran, NO_REGISTERS, block);

	for (size_t i = 0; i < block->length; i++) {
		struct insn *insn = qemu_plugin_tb_get_insn(tb, i);
		struct __attribute__((packed)) {
			char opcode[3];
			uint32_t order;
		} nop = {};

		qemu_plugin_insn_data(insn, &nop, sizeof(nop));
		if (memcmp(nop.opcode, "\x0f\x1f\x80", sizeof(nop.opcode)))
			continue;
		if (nop.order == METER_START || nop.order == METER_STOP)
			qemu_plugin_register_vcpu_insn_exec_cb(
				insn, nop.order == METER_START ? start : stop, NO_REGISTERS, NULL);
	}
}

int qemu_plugin_install(uint64_t id, const void *, int argc, char **argv)
{
	if (argc != 1 || strncmp(argv[0], "to=", 3))
		errx(2, "the meter takes one argument, to=FILE");
	path = strdup(argv[0] + 3);
	qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
	return 0;
}
