// SPDX-License-Identifier: GPL-2.0
/*
 * Adds up, in the parameter "bytes", what the benchmark's program copies to and
 * from the kernel. Tracing cannot: it refuses kprobes on these two functions.
 */
#include <linux/kprobes.h>
#include <linux/module.h>

static unsigned long bytes;
module_param(bytes, ulong, 0444);

static int copying(struct kprobe *probe, struct pt_regs *regs)
{
	/* The program has one thread. */
	if (!strcmp(current->comm, "traffic"))
		bytes += regs_get_kernel_argument(regs, 1);
	return 0;
}

static struct kprobe copy_in = { .symbol_name = "_copy_from_iter", .pre_handler = copying };
static struct kprobe copy_out = { .symbol_name = "_copy_to_iter", .pre_handler = copying };
static struct kprobe *probes[] = { &copy_in, &copy_out };

static int __init copies_init(void)
{
	return register_kprobes(probes, ARRAY_SIZE(probes));
}

static void __exit copies_exit(void)
{
	unregister_kprobes(probes, ARRAY_SIZE(probes));
}

module_init(copies_init);
module_exit(copies_exit);
MODULE_DESCRIPTION("Counts the bytes that the benchmark's program copies");
MODULE_LICENSE("GPL");
