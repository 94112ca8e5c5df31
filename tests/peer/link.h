/* SPDX-License-Identifier: GPL-2.0 */
/* An rdma_cm connection that carries messages. A local failure ends the program. */
#ifndef LINK_H
#define LINK_H

#include <rdma/rdma_cma.h>
#include <stdbool.h>

enum { LINK_SEND_SIZE = 1 << 17, LINK_PRIVATE_SIZE = 196, LINK_REGION_SIZE = 8 };

struct private_data {
	uint8_t bytes[LINK_PRIVATE_SIZE];
	size_t length;
};

struct link {
	struct rdma_cm_id *id;
	struct ibv_comp_channel *completions;
	struct ibv_cq *send_cq, *receive_cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	/* What the other end may READ, if anything. */
	struct ibv_mr *region;
	uint8_t reads;
	/* The other end's key that the next send invalidates, unless this is zero. */
	uint32_t invalidate;
	/* The send buffer, which the receives follow. It is larger than they are. */
	uint8_t *outgoing;
	size_t send_size, receive_size, receives;
	/* From the other end's request, reply or rejection. */
	struct private_data heard;
	/* The other end has rejected or disconnected, or this one has left the link. */
	bool ended;
};

struct rdma_cm_id *link_listen(const char *address, const char *port);
void link_await_request(struct link *link, struct rdma_cm_id *listener);
/*
 * From now on, whatever waits also passes this second listener's requests to `answer`.
 * That must close each or keep a copy. It may end the link that waits.
 */
void link_serve_meanwhile(struct rdma_cm_id *listener, void (*answer)(struct link *request));
/* Waits for a request at either listener. True if `listener`, which may be NULL, has one. */
bool link_watch(struct rdma_cm_id *listener, int timeout_ms);
void link_resolve(struct link *link, const char *address, const char *port);

/* Unless `completes`, a connect takes the reply and never confirms it. */
void link_equip(struct link *link, size_t receives, size_t receive_size, bool completes);
/* A link that offers a region connects on BeeGFS's terms. */
void link_offer_region(struct link *link, uint8_t reads);
void link_withdraw_region(struct link *link);
void link_connect(struct link *link, const struct private_data *hello);
void link_accept(struct link *link, const struct private_data *hello, bool will_read);
void link_reject(struct link *link, const void *bytes, size_t length);
void link_insist_on_reads(struct link *link);

/* Both work on `outgoing`, and wait for the acknowledgement. */
enum ibv_wc_status link_send(struct link *link, size_t length);
enum ibv_wc_status link_access(struct link *link, enum ibv_wr_opcode opcode, uint64_t address,
			       uint32_t key, size_t length);

/* The next message, which must be given back, or NULL if none has come. */
uint8_t *link_receive(struct link *link, size_t *length);
void link_give_back(struct link *link, uint8_t *message);

/* Sleeps until there may be a completion, or the link has ended. */
void link_wait(struct link *link);
void link_await_end(struct link *link);
/* Fails the queue pair, and tells the other end nothing. */
void link_halt(struct link *link);
void link_close(struct link *link);

#endif
