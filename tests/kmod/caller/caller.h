/* SPDX-License-Identifier: GPL-2.0 */
/* What the tests of test_caller.ko share. */
#ifndef _TEST_CALLER_H
#define _TEST_CALLER_H

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/delay.h>
#include <linux/sizes.h>
#include <net/sock.h>

/* Long enough for a loaded emulator. It only turns a hang into a failure. */
#define PATIENCE	(20 * HZ)
/* The size of a pair's buffers: many messages, and more than a first window. */
#define BULK		SZ_512K

/**
 * struct pair - a test's sockets, on this node's own address, and its buffers
 * @address: where @listener listens
 * @listener: listens from the start
 * @connector: not connected at the start
 * @acceptor: NULL until pair_accept()
 * @out: BULK random bytes, from vmalloc()
 * @in: BULK zeros, from vmalloc()
 */
struct pair {
	struct sockaddr_in address;
	struct socket *listener, *connector, *acceptor;
	u8 *out, *in;
};

/* A test returns whether it passed. A list of tests ends with an empty one. */
struct test {
	const char *name;
	bool (*run)(struct pair *pair);
};

#define TEST(function) { #function, function }

extern const struct test allocation_tests[], atomic_tests[], callback_tests[],
	iterator_tests[], loan_tests[], option_tests[], peer_tests[];

/* Like KUnit's assertions, which the stock kernel lacks, these return. */
#define ASSERT_EQ(actual, expected) do {					\
	long __actual = (actual), __expected = (expected);			\
										\
	if (__actual != __expected) {						\
		pr_err("%s:%d: %s is %ld, not %ld\n", __func__, __LINE__,	\
		       #actual, __actual, __expected);				\
		return false;							\
	}									\
} while (0)

#define ASSERT(condition) ASSERT_EQ(!!(condition), true)

#define ASSERT_SOON(condition) do {						\
	unsigned long __deadline = jiffies + PATIENCE;				\
										\
	while (!(condition) && time_before(jiffies, __deadline))		\
		msleep(20);							\
	ASSERT(condition);							\
} while (0)

bool pair_open(struct pair *pair, __be32 address, int protocol);
void pair_close(struct pair *pair);
int pair_connect(struct pair *pair, int flags);
int pair_accept(struct pair *pair, int flags);
bool pair_establish(struct pair *pair);
void pair_reset(struct pair *pair);
bool pair_move(struct pair *pair, struct msghdr *from, struct msghdr *to);
bool pair_move_bulk(struct pair *pair);

int send_bytes(struct socket *sock, void *data, size_t size, int flags);
int receive_bytes(struct socket *sock, void *data, size_t size, int flags);

static inline __poll_t poll_now(struct socket *sock)
{
	return sock->ops->poll(NULL, sock, NULL);
}

#endif /* _TEST_CALLER_H */
