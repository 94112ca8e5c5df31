// SPDX-License-Identifier: GPL-2.0
/*
 * Uses a pool of sockets as BeeGFS's client does: several connections in one
 * poll loop, which tests only POLLIN and POLLOUT, and a new socket after an
 * error. Connection n goes to port + n, and has its own kind of memory.
 *
 * Loading the module runs it, and fails if any point does. The servers echo,
 * and tests/lab/test_beegfs_client.py acts on the lines that it logs.
 */
#include "pool.h"

#include <linux/inet.h>
#include <linux/module.h>

#define FAILED	(EPOLLIN | EPOLLOUT | EPOLLERR)

static char *vip = "";
module_param(vip, charp, 0);
MODULE_PARM_DESC(vip, "The servers' IPv4 address");

static ushort port;
module_param(port, ushort, 0);
MODULE_PARM_DESC(port, "The first server's port");

static struct connection pool[MEMORIES];

#define for_each_connection(it) \
	for (struct connection *it = pool; it < pool + ARRAY_SIZE(pool); it++)

static bool start_request(struct connection *it)
{
	it->stage = SENDING;
	return buffer_start_request(&it->buffer);
}

static bool start_reply(struct connection *it)
{
	it->stage = RECEIVING;
	return buffer_start_reply(&it->buffer);
}

static bool reports_failure(struct connection *it)
{
	ASSERT(connections_poll(it, 1));
	ASSERT_EQ(it->ready & FAILED, FAILED);
	ASSERT_SOON(test_bit(ERROR_REPORT, &it->called));
	return true;
}

static bool replace(struct connection *it, int error)
{
	int ret = kernel_sock_shutdown(it->sock, SHUT_RDWR);

	pr_info("broken connection=%td stage=%s error=%d\n", it - pool,
		it->stage == SENDING ? "sending" : "receiving", error);
	ASSERT(ret == 0 || ret == -ENOTCONN);
	ASSERT(reports_failure(it));
	connection_release(it);
	return connection_start(it);
}

/* Makes the call that poll has asked for. */
static bool step(struct connection *it)
{
	int ret;

	/* The loop would spin on an error that came alone. */
	ASSERT(it->ready & wanted(it));
	if (it->stage == CONNECTING)
		return connection_finish(it) && start_request(it);
	if (it->stage == SENDING) {
		/* Only control messages arrive during a request. */
		ASSERT(!(it->ready & EPOLLIN) || (it->ready & EPOLLERR));
		ret = connection_send(it, MSG_DONTWAIT);
	} else {
		ret = connection_receive(it, MSG_DONTWAIT);
	}
	ASSERT(ret != 0 && ret != -EAGAIN);
	if (ret < 0)
		return replace(it, ret);
	if (iov_iter_count(&it->buffer.iter))
		return true;
	if (it->stage == SENDING)
		return start_reply(it);
	it->stage = DONE;
	pr_info("echoed connection=%td\n", it - pool);
	return buffer_check_reply(&it->buffer);
}

static bool any_at(enum stage stage)
{
	for_each_connection(it)
		if (it->stage == stage)
			return true;
	return false;
}

static bool poll_loop(void)
{
	while (any_at(CONNECTING) || any_at(SENDING) || any_at(RECEIVING)) {
		ASSERT(connections_poll(pool, ARRAY_SIZE(pool)));
		for_each_connection(it)
			if (it->ready)
				ASSERT(step(it));
	}
	return true;
}

static bool a_refusal_wakes_the_connector(void)
{
	struct connection *it = pool;

	it->server.sin_port = htons(port - 1);
	ASSERT(connection_start(it));
	ASSERT(reports_failure(it));
	connection_release(it);
	it->server.sin_port = htons(port);
	return true;
}

static bool connects_do_not_block(void)
{
	for_each_connection(it)
		ASSERT(connection_start(it));
	for_each_connection(it) {
		ASSERT(connections_poll(it, 1));
		ASSERT(connection_finish(it));
	}
	return true;
}

/* The servers read nothing until this has said that the sockets are full. */
static bool callbacks_drive_a_request_and_its_reply(void)
{
	for_each_connection(it) {
		int ret;

		ASSERT(start_request(it));
		it->called = 0;
		do {
			ret = connection_send(it, MSG_DONTWAIT);
		} while (ret > 0);
		ASSERT_EQ(ret, -EAGAIN);
	}
	pr_info("full connections=%zu\n", ARRAY_SIZE(pool));
	ASSERT(poll_loop());
	for_each_connection(it)
		ASSERT_SOON(READ_ONCE(it->called) == (BIT(DATA_READY) | BIT(WRITE_SPACE)));
	return true;
}

static bool blocking_sends_are_never_short(void)
{
	for_each_connection(it) {
		ASSERT(start_request(it));
		ASSERT_EQ(connection_send(it, 0), REQUEST_SIZE);
		ASSERT(start_reply(it));
	}
	return poll_loop();
}

/* The servers answer none of these, and lose power. */
static bool requests_are_made_again_after_a_failover(void)
{
	for_each_connection(it)
		ASSERT(start_request(it));
	return poll_loop();
}

/* The standby leaves the odd connections open, and closes the even ones. */
static bool a_disconnect_is_a_reset_and_a_shutdown_ends_a_read(void)
{
	for_each_connection(it) {
		if ((it - pool) % 2 == 0) {
			ASSERT(start_reply(it));
			ASSERT(reports_failure(it));
			ASSERT_EQ(connection_receive(it, 0), -ECONNRESET);
			ASSERT_EQ(connection_receive(it, MSG_DONTWAIT), -ECONNRESET);
			ASSERT(start_request(it));
			ASSERT_EQ(connection_send(it, 0), -ECONNRESET);
		}
		ASSERT(connection_shut_down(it));
	}
	return true;
}

static bool run(__be32 address)
{
	for_each_connection(it) {
		it->server = (struct sockaddr_in){ AF_INET, htons(port + (it - pool)), { address } };
		ASSERT(buffer_open(&it->buffer, it - pool));
	}
	ASSERT(a_refusal_wakes_the_connector());
	ASSERT(connects_do_not_block());
	ASSERT(callbacks_drive_a_request_and_its_reply());
	ASSERT(blocking_sends_are_never_short());
	ASSERT(requests_are_made_again_after_a_failover());
	ASSERT(a_disconnect_is_a_reset_and_a_shutdown_ends_a_read());
	return true;
}

static int __init pool_init(void)
{
	__be32 address;
	bool passed;

	if (!in4_pton(vip, -1, (u8 *)&address, -1, NULL))
		return -EINVAL;
	passed = run(address);
	for_each_connection(it) {
		connection_release(it);
		buffer_close(&it->buffer);
	}
	return passed ? 0 : -EBADE;
}
module_init(pool_init);

static void __exit pool_exit(void)
{
}
module_exit(pool_exit);

MODULE_DESCRIPTION("Uses rdmasock as BeeGFS's client uses a socket");
MODULE_LICENSE("GPL");
