/* SPDX-License-Identifier: GPL-2.0 */
/* What the parts of test_pool.ko share. */
#ifndef _TEST_POOL_H
#define _TEST_POOL_H

#include "../caller/caller.h"

#include <linux/bvec.h>

#define REQUEST_SIZE	SZ_256K

enum memory { KVEC, BVEC, UBUF, IOVEC, MEMORIES };

/* Holds a request, and then its reply. */
struct buffer {
	enum memory memory;
	u8 *kernel;
	unsigned long user;
	union {
		struct kvec kvec;
		struct bio_vec pages[REQUEST_SIZE / PAGE_SIZE];
		struct iovec halves[2];
	};
	/* What is left to send or to receive. */
	struct iov_iter iter;
	/* What was sent, and room for a copy of what came back. */
	u8 *sent, *received;
};

enum stage { CONNECTING, SENDING, RECEIVING, DONE };
enum callback { STATE_CHANGE, DATA_READY, WRITE_SPACE, ERROR_REPORT };

struct connection {
	struct sockaddr_in server;
	struct socket *sock;
	/* A bit for each callback that has run. */
	unsigned long called;
	enum stage stage;
	/* From the last poll, or 0 if there is nothing to do. */
	__poll_t ready;
	struct buffer buffer;
};

bool buffer_open(struct buffer *buffer, enum memory memory);
void buffer_close(struct buffer *buffer);
bool buffer_start_request(struct buffer *buffer);
bool buffer_start_reply(struct buffer *buffer);
bool buffer_check_reply(struct buffer *buffer);

bool connection_start(struct connection *connection);
bool connection_finish(struct connection *connection);
int connection_send(struct connection *connection, int flags);
int connection_receive(struct connection *connection, int flags);
bool connection_shut_down(struct connection *connection);
void connection_release(struct connection *connection);
bool connections_poll(struct connection *connections, int count);

static inline __poll_t wanted(const struct connection *connection)
{
	return connection->stage == RECEIVING ? EPOLLIN : EPOLLOUT;
}

#endif /* _TEST_POOL_H */
