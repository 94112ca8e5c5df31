// SPDX-License-Identifier: GPL-2.0
/*
 * Uses sockets as the kernel's filesystem clients do. The tests of the socket
 * hold for TCP too, which shows that they ask for nothing more.
 *
 * Loading the module runs them, and fails if any does.
 */
#include "caller.h"

#include <linux/inet.h>
#include <linux/module.h>

static char *address = "";
module_param(address, charp, 0);
MODULE_PARM_DESC(address, "This node's own IPv4 address");

static int protocol = IPPROTO_TCP;
module_param(protocol, int, 0);
MODULE_PARM_DESC(protocol, "The sockets' protocol");

/* Returns how many failed. */
static int run(const struct test *test, __be32 ip)
{
	int failures = 0;

	for (; test->run; test++) {
		struct pair pair;
		bool passed = pair_open(&pair, ip, protocol) && test->run(&pair);

		pair_close(&pair);
		pr_info("%s name=%s\n", passed ? "passed" : "failed", test->name);
		failures += !passed;
	}
	return failures;
}

static int __init caller_init(void)
{
	int failures = 0;
	__be32 ip;

	if (!in4_pton(address, -1, (u8 *)&ip, -1, NULL))
		return -EINVAL;
	if (protocol != IPPROTO_TCP)
		failures += run(peer_tests, ip) + run(loan_tests, ip);
	failures += run(iterator_tests, ip);
	failures += run(callback_tests, ip);
	failures += run(allocation_tests, ip);
	failures += run(option_tests, ip);
	failures += run(atomic_tests, ip);
	return failures ? -EBADE : 0;
}
module_init(caller_init);

static void __exit caller_exit(void)
{
}
module_exit(caller_exit);

MODULE_DESCRIPTION("Tests what rdmasock offers to callers in the kernel");
MODULE_LICENSE("GPL");
