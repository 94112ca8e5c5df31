// SPDX-License-Identifier: GPL-2.0
/*
 * A caller that overwrites all four sk_* callbacks, chains to none of the old
 * ones, and makes a call only when a callback has told it to.
 */
#include "caller.h"

#include <net/tcp_states.h>

enum { STATE_CHANGE, DATA_READY, WRITE_SPACE, ERROR_REPORT };

struct hook {
	unsigned long called;
	void (*state_change)(struct sock *sk);
	void (*data_ready)(struct sock *sk);
	void (*write_space)(struct sock *sk);
	void (*error_report)(struct sock *sk);
};

static struct hook listener, connector, acceptor;
static DECLARE_WAIT_QUEUE_HEAD(callers);

static void note(struct sock *sk, int callback)
{
	struct hook *hook;

	read_lock_bh(&sk->sk_callback_lock);
	hook = sk->sk_user_data;
	if (hook) {
		set_bit(callback, &hook->called);
		wake_up(&callers);
	}
	read_unlock_bh(&sk->sk_callback_lock);
}

static void on_state_change(struct sock *sk)
{
	note(sk, STATE_CHANGE);
}

static void on_data_ready(struct sock *sk)
{
	note(sk, DATA_READY);
}

static void on_write_space(struct sock *sk)
{
	note(sk, WRITE_SPACE);
}

static void on_error_report(struct sock *sk)
{
	note(sk, ERROR_REPORT);
}

static void swap_callbacks(struct socket *sock, struct hook *hook, void *user_data)
{
	struct sock *sk = sock->sk;

	write_lock_bh(&sk->sk_callback_lock);
	sk->sk_user_data = user_data;
	swap(sk->sk_state_change, hook->state_change);
	swap(sk->sk_data_ready, hook->data_ready);
	swap(sk->sk_write_space, hook->write_space);
	swap(sk->sk_error_report, hook->error_report);
	write_unlock_bh(&sk->sk_callback_lock);
}

static void install(struct socket *sock, struct hook *hook)
{
	*hook = (struct hook){
		.state_change = on_state_change,
		.data_ready = on_data_ready,
		.write_space = on_write_space,
		.error_report = on_error_report,
	};
	swap_callbacks(sock, hook, hook);
}

static void restore(struct socket *sock, struct hook *hook)
{
	if (sock && sock->sk->sk_user_data == hook)
		swap_callbacks(sock, hook, NULL);
}

static bool take(struct hook *hook, int callback)
{
	return test_and_clear_bit(callback, &hook->called);
}

static bool await(struct hook *hook, int callback)
{
	return wait_event_timeout(callers, take(hook, callback), PATIENCE);
}

static bool await_state(struct socket *sock, struct hook *hook, int state)
{
	do {
		ASSERT(await(hook, STATE_CHANGE));
	} while (READ_ONCE(sock->sk->sk_state) != state);
	return true;
}

static bool connect(struct pair *pair)
{
	struct hook original;

	install(pair->listener, &listener);
	ASSERT_EQ(pair_accept(pair, O_NONBLOCK), -EAGAIN);
	ASSERT_EQ(pair_connect(pair, O_NONBLOCK), -EINPROGRESS);
	ASSERT(await(&listener, DATA_READY));
	ASSERT_EQ(pair_accept(pair, O_NONBLOCK), 0);

	/* TCP's child inherits its listener's callbacks, which must not outlive us. */
	original = listener;
	swap_callbacks(pair->acceptor, &original, NULL);
	ASSERT(await_state(pair->connector, &connector, TCP_ESTABLISHED));
	ASSERT_EQ(pair->acceptor->sk->sk_state, TCP_ESTABLISHED);
	ASSERT(!take(&connector, ERROR_REPORT));
	return true;
}

/* The stream is the pair's buffer, over and over. These go on until -EAGAIN. */
static bool send_until_full(struct pair *pair, size_t *sent, size_t total)
{
	while (*sent < total) {
		size_t at = *sent % BULK;
		int ret = send_bytes(pair->connector, pair->out + at,
				     min(BULK - at, total - *sent), MSG_DONTWAIT);

		if (ret == -EAGAIN)
			break;
		ASSERT_EQ(min(ret, 1), 1);
		*sent += ret;
	}
	return true;
}

static bool receive_until_empty(struct pair *pair, size_t *received)
{
	for (;;) {
		size_t at = *received % BULK;
		int ret = receive_bytes(pair->acceptor, pair->in, BULK - at, MSG_DONTWAIT);

		if (ret == -EAGAIN)
			return true;
		ASSERT_EQ(min(ret, 1), 1);
		ASSERT_EQ(memcmp(pair->in, pair->out + at, ret), 0);
		*received += ret;
	}
}

static bool stream(struct pair *pair)
{
	size_t sent = 0, received = 0, total;

	ASSERT(connect(pair));
	install(pair->acceptor, &acceptor);
	ASSERT(send_until_full(pair, &sent, SZ_64M));
	ASSERT(sent < SZ_64M);
	total = sent + 2 * BULK;
	while (received < total) {
		ASSERT(wait_event_timeout(callers,
					  test_bit(WRITE_SPACE, &connector.called) ||
					  test_bit(DATA_READY, &acceptor.called),
					  PATIENCE));
		if (take(&connector, WRITE_SPACE))
			ASSERT(send_until_full(pair, &sent, total));
		if (take(&acceptor, DATA_READY))
			ASSERT(receive_until_empty(pair, &received));
	}
	ASSERT_EQ(received, total);

	ASSERT_EQ(kernel_sock_shutdown(pair->connector, SHUT_WR), 0);
	ASSERT(await_state(pair->acceptor, &acceptor, TCP_CLOSE_WAIT));
	ASSERT_EQ(receive_bytes(pair->acceptor, pair->in, 1, MSG_DONTWAIT), 0);
	ASSERT(!take(&connector, ERROR_REPORT) && !take(&acceptor, ERROR_REPORT));
	return true;
}

static bool reports(struct pair *pair, int error)
{
	ASSERT(await(&connector, ERROR_REPORT));
	ASSERT_EQ(READ_ONCE(pair->connector->sk->sk_err), error);
	ASSERT(await_state(pair->connector, &connector, TCP_CLOSE));
	ASSERT_EQ(receive_bytes(pair->connector, pair->in, 1, MSG_DONTWAIT), -error);
	return true;
}

static bool reset(struct pair *pair)
{
	ASSERT(connect(pair));
	pair_reset(pair);
	return reports(pair, ECONNRESET);
}

static bool refusal(struct pair *pair)
{
	ASSERT_EQ(kernel_sock_shutdown(pair->listener, SHUT_RDWR), 0);
	ASSERT_EQ(pair_connect(pair, O_NONBLOCK), -EINPROGRESS);
	return reports(pair, ECONNREFUSED);
}

static bool hooked(struct pair *pair, bool (*test)(struct pair *pair))
{
	bool passed;

	install(pair->connector, &connector);
	passed = test(pair);
	restore(pair->listener, &listener);
	restore(pair->connector, &connector);
	restore(pair->acceptor, &acceptor);
	return passed;
}

static bool callbacks_alone_drive_connect_accept_io_and_shutdown(struct pair *pair)
{
	return hooked(pair, stream);
}

static bool callbacks_report_a_reset(struct pair *pair)
{
	return hooked(pair, reset);
}

static bool callbacks_report_a_refusal(struct pair *pair)
{
	return hooked(pair, refusal);
}

const struct test callback_tests[] = {
	TEST(callbacks_alone_drive_connect_accept_io_and_shutdown),
	TEST(callbacks_report_a_reset),
	TEST(callbacks_report_a_refusal),
	{}
};
